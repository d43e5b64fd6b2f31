#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/runtime.h>

namespace sievegrad::detail::tuned {

inline constexpr int max_threads = 1024;

/// Simple elements that take a few microseconds: less work than this does not repay a thread.
inline constexpr Int grain = 1 << 15;

constexpr Int ceil_div(Int n, Int step) { return (n + step - 1) / step; }
constexpr Int round_up(Int n, Int step) { return ceil_div(n, step) * step; }

/// The threads that are worth using on `work` simple elements.
inline int threads_for(Int work) {
  return work < 2 * grain ? 1 : static_cast<int>(std::min<Int>(work / grain, get_num_threads()));
}

using TaskFunction = void (*)(const void* body, Int task, int thread);

/// False, with nothing done, while the pool serves another call.
bool run_on_pool(int threads, Int tasks, TaskFunction function, const void* body);

/// Calls `body(task, thread)` for each task; `thread` is below `threads`, and picks scratch space.
/// Thread t starts on the t-th share of the tasks, so loops that are split alike meet their data in
/// the same core's cache, and then helps with the others. Nested and concurrent calls run serially.
/// If tasks throw, the first exception reaches the caller once all threads have stopped.
template <class Body>
void parallel_for(int threads, Int tasks, const Body& body) {
  const TaskFunction function = [](const void* erased, Int task, int thread) {
    (*static_cast<const Body*>(erased))(task, thread);
  };
  if (threads > 1 && tasks > 1 && run_on_pool(threads, tasks, function, &body)) return;
  for (Int task = 0; task < tasks; ++task) function(&body, task, 0);
}

/// Calls `body(begin, end)` on ranges that cover `count` items, each worth `cost` simple elements.
/// Where the ranges are cut depends on the thread count, so results must not.
template <class Body>
void parallel_ranges(Int count, Int cost, const Body& body) {
  const int threads = threads_for(count * cost);
  const Int step = threads == 1 ? count : ceil_div(grain, cost);
  parallel_for(threads, threads == 1 ? 1 : ceil_div(count, step),
               [&](Int task, int) { body(task * step, std::min(count, (task + 1) * step)); });
}

}  // namespace sievegrad::detail::tuned
