#include "parallel.h"

#include <pthread.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/host_team.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <exception>
#include <thread>

#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

/// Long enough to bridge the gap between two kernels, short enough to share cores with other pools.
constexpr std::chrono::microseconds spin_time{100};

template <class Condition>
bool spin_until(const Condition& done) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

struct Job {
  TaskFunction function = nullptr;
  const void* body = nullptr;
  int threads = 0;
  femode_t floating_point_mode{};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
  std::atomic<int> guests{0};  ///< Threads of a host's team that have joined the caller.
};

thread_local HostTeam host_team = nullptr;

/// The caller is thread 0. It never waits for a worker that has not joined, so a worker that is
/// asleep or has no core costs nothing but its help.
class Pool {
 public:
  bool run(Job& job, Int tasks) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    if (host_team == nullptr) job.threads = hire(job.threads);
    for (int t = 0; t < job.threads; ++t) {
      seats_[t].next.store(tasks * t / job.threads, std::memory_order_relaxed);
      seats_[t].end = tasks * (t + 1) / job.threads;
    }
    job_ = &job;
    if (host_team == nullptr) {
      run_on_workers(job);
    } else {
      host_team(serve_as_guest, this, 0, 0);
    }
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct alignas(cache_line) Seat {
    std::atomic<Int> next{0};
    Int end = 0;
    std::atomic<std::uint32_t> calls{0};
  };
  static constexpr int open = 2 * max_threads;

  void run_on_workers(Job& job) {
    door_.store(open, std::memory_order_release);
    for (int t = 1; t < job.threads; ++t) {
      ++seats_[t].calls;
      seats_[t].calls.notify_one();
    }
    work(job, 0);
    door_ -= open;
    while (!spin_until([this] { return door_ == 0; })) std::this_thread::yield();
  }

  /// One thread of a host's team, of which there may be more or fewer than seats.
  static void serve_as_guest(void* erased) {
    Pool& pool = *static_cast<Pool*>(erased);
    Job& job = *pool.job_;
    const int thread = host_team != nullptr ? 0 : ++job.guests;  // Only the caller has it set.
    if (thread >= job.threads) return;
    femode_t own_mode{};
    fegetmode(&own_mode);
    fesetmode(&job.floating_point_mode);
    pool.work(job, thread);
    fesetmode(&own_mode);
  }

  /// Starts missing workers, and returns how many threads there are to use.
  int hire(int wanted) noexcept {
    try {
      for (; hired_ < wanted; ++hired_) std::thread(&Pool::serve, this, hired_).detach();
    } catch (const std::exception&) {
      return hired_;  // The system allows no more, and fewer give the same result.
    }
    return wanted;
  }

  [[noreturn]] void serve(int thread) {
    std::atomic<std::uint32_t>& calls = seats_[thread].calls;
    for (std::uint32_t seen = 0;;) {
      if (!spin_until([&] { return calls != seen; })) calls.wait(seen);
      seen = calls;
      int state = door_;
      while (state >= open && !door_.compare_exchange_weak(state, state + 1)) {
      }
      if (state < open) continue;
      if (thread < job_->threads) {
        fesetmode(&job_->floating_point_mode);
        work(*job_, thread);
      }
      --door_;
    }
  }

  void work(Job& job, int thread) noexcept {
    try {
      for (int offset = 0; offset < job.threads; ++offset) {
        Seat& seat = seats_[(thread + offset) % job.threads];
        for (Int task = seat.next++; task < seat.end && !job.failed; task = seat.next++) {
          job.function(job.body, task, thread);
        }
      }
    } catch (...) {
      if (!job.failed.exchange(true)) job.error = std::current_exception();
    }
  }

  std::array<Seat, max_threads> seats_;
  std::atomic<bool> taken_{false};
  /// `open` while workers may join the job, plus the count of those inside.
  std::atomic<int> door_{0};
  Job* job_ = nullptr;
  int hired_ = 1;
};

// It has no destructor, since its detached workers outlive those of statics. The child of a fork
// has no workers, and starts over in the same memory.
constinit Pool the_pool;
[[maybe_unused]] const int pool_watch =
    pthread_atfork(nullptr, nullptr, [] { new (&the_pool) Pool; });

std::atomic<int>& thread_count() {
  static constinit Once<std::atomic<int>> count;
  return count.get(
      [] { return new std::atomic<int>(std::min(default_thread_count(), max_threads)); });
}

}  // namespace

bool run_on_pool(int threads, Int tasks, TaskFunction function, const void* body) {
  Job job{function, body, static_cast<int>(std::min<Int>(threads, tasks))};
  fegetmode(&job.floating_point_mode);
  if (!the_pool.run(job, tasks)) return false;
  if (job.error) std::rethrow_exception(job.error);
  return true;
}

}  // namespace sievegrad::detail::tuned

namespace sievegrad {

void detail::use_host_team(HostTeam team) { tuned::host_team = team; }

void set_num_threads(int count) {
  if (count < 1 || count > detail::tuned::max_threads) {
    const detail::ErrorScope scope("set_num_threads");
    detail::fail<ValueError>("the count of threads must be from 1 to {}, but it is {}.",
                             detail::tuned::max_threads, count);
  }
  detail::tuned::thread_count() = count;
}

int get_num_threads() { return detail::tuned::thread_count(); }

}  // namespace sievegrad
