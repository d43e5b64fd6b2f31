#pragma once

// Locks that survive `fork`. The child has only the thread that forked, so a plain mutex that
// another thread held would stay locked there for ever, and so would the guard of a function's
// static that another thread was initialising.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

namespace sievegrad::detail {

/// `getpid()` without its system call. The CUDA module has a copy of its own, with the same value.
inline std::atomic<pid_t> this_process = [] {
  pthread_atfork(nullptr, nullptr, [] { this_process = getpid(); });
  return getpid();
}();

/// A `Plain` mutex that each process makes anew when it first locks it. So what it guards must be
/// usable wherever its holder stops: build a new value aside, and then store it.
template <class Plain>
class ForkSafe {
 public:
  constexpr ForkSafe() noexcept
      : process_(std::is_constant_evaluated() ? 0 : this_process.load(std::memory_order_relaxed)) {}

  void lock() {
    const pid_t own = this_process.load(std::memory_order_relaxed);
    if (process_.load(std::memory_order_acquire) != own) renew(own);
    plain_.lock();
  }
  void unlock() { plain_.unlock(); }

 private:
  [[gnu::cold]] void renew(pid_t own) {
    for (pid_t seen = process_; seen != own; seen = process_) {
      if (seen != -own && process_.compare_exchange_strong(seen, -own)) {
        new (&plain_) Plain;
        process_ = own;
      } else {
        std::this_thread::yield();
      }
    }
  }

  Plain plain_;
  std::atomic<pid_t> process_;  ///< That made `plain_`. Negated while one of its threads does so.
};

using Mutex = ForkSafe<std::mutex>;
using RecursiveMutex = ForkSafe<std::recursive_mutex>;

/// A value that is made on first use and never destroyed, for a `constinit` static. If a fork
/// interrupts the making, the child makes it again.
template <class T>
class Once {
 public:
  /// `make()` returns a `new T`. If it throws, the next call tries again.
  template <class Make>
  T& get(const Make& make) {
    if (T* made = value_.load(std::memory_order_acquire)) return *made;
    const std::lock_guard lock(mutex_);
    if (value_ == nullptr) value_ = make();
    return *value_;
  }

 private:
  std::atomic<T*> value_ = nullptr;
  Mutex mutex_;
};

}  // namespace sievegrad::detail
