#pragma once

#include <sievegrad/core/detail/host_buffer.h>

#include <vector>

#include "leaders.h"
#include "parallel.h"
#include "simd/contender_loops.h"

namespace sievegrad::detail::tuned {

/// Several top-k selections at once, called *contests*, such as one for each row of a product.
/// Threads offer scores in any order, each to `Leaders` of its own, which are merged at the end.
template <class T>
class Standings {
 public:
  Standings(Int contests, Int k) : contests_(contests), k_(k), of_threads_(max_threads) {}

  /// Enters `position` in the contests from `first` on, with each of the `count` scores plus
  /// `shift`.
  void offer(int thread, Int position, Int first, const T* scores, Int count, T shift) {
    Own& own = of_threads_[thread];
    if (own.leaders.empty()) start(own);
    std::uint8_t found[most_contenders];
    for (Int done = 0; done < count; done += most_contenders) {
      T* bars = own.bars.data() + first + done;
      const Int listed = loop_(
          {scores + done, std::min(most_contenders, count - done), true, bars, &shift}, found);
      for (const Int j : std::span(found, listed)) {
        Leaders<T>& leaders = own.leaders[first + done + j];
        if (leaders.offer(scores[done + j] + shift, position)) bars[j] = leaders.bar();
      }
    }
  }

  /// Calls `visit(contest, leaders)` for each contest, from any thread.
  template <class Visit>
  void finish(const Visit& visit) {
    std::erase_if(of_threads_, [](const Own& own) { return own.leaders.empty(); });
    parallel_ranges(contests_, 64 * k_, [&](Int begin, Int end) {
      for (Int i = begin; i < end; ++i) {
        Leaders<T>& all = of_threads_[0].leaders[i];
        for (const Own& other : std::span(of_threads_).subspan(1)) all.absorb(other.leaders[i]);
        visit(i, all);
      }
    });
  }

 private:
  struct Own {
    HostBuffer<typename Leaders<T>::Key> space;
    std::vector<Leaders<T>> leaders;
    std::vector<T> bars;
  };

  void start(Own& own) const {
    const Int room = Leaders<T>::room_for(k_);
    own.space = HostBuffer<typename Leaders<T>::Key>(contests_ * room);
    for (Int i = 0; i < contests_; ++i) own.leaders.emplace_back(&own.space[i * room], k_, true);
    own.bars.assign(contests_, own.leaders[0].bar());
  }

  Int contests_;
  Int k_;
  ContenderLoop loop_ = contender_loop(dtype_of<T>);
  std::vector<Own> of_threads_;
};

}  // namespace sievegrad::detail::tuned
