#pragma once

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/mutex.h>

#include <map>

#include "parallel.h"

namespace sievegrad::detail::tuned {

/// One allocation, lent out in pieces to any thread. The caching allocator reuses a block only for
/// its own size, so a task with buffers of ever new sizes would keep waiting for fresh pages.
class Arena {
 public:
  /// An uninitialised run of numbers. One that is small, or finds no room, has its own memory.
  class Piece {
   public:
    double* data() const { return data_; }

   private:
    friend class Arena;
    HostBuffer<double> own_;
    double* data_ = nullptr;
  };

  explicit Arena(Int size) : space_(size) {}

  Piece take(Int size) {
    Piece piece;
    if (size >= smallest_lent) piece.data_ = first_fit(round_up(size, 8));
    if (piece.data_ == nullptr) {
      piece.own_ = HostBuffer<double>(size);
      piece.data_ = piece.own_.data();
    }
    return piece;
  }

  void give_back(Piece piece) {
    if (piece.data_ == piece.own_.data()) return;
    const std::lock_guard lock(mutex_);
    lent_.erase(piece.data_ - space_.data());
  }

 private:
  /// Below this, malloc reuses memory well, and takes no lock.
  static constexpr Int smallest_lent = 4096;

  double* first_fit(Int size) {
    const std::lock_guard lock(mutex_);
    Int start = 0;
    for (const auto& [begin, end] : lent_) {
      if (begin - start >= size) break;
      start = end;
    }
    if (start + size > space_.size()) return nullptr;
    lent_.emplace(start, start + size);
    return space_.data() + start;
  }

  HostBuffer<double> space_;
  Mutex mutex_;
  std::map<Int, Int> lent_;  ///< Where each piece begins and ends.
};

}  // namespace sievegrad::detail::tuned
