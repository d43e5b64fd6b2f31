#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>

#include <atomic>
#include <cstdint>
#include <ctime>

namespace sievegrad::detail {
namespace {

std::atomic<void (*)()> interrupt_check;
thread_local std::int64_t last_checked_tenth = 0;

}  // namespace

void check_interrupt() {
  const auto check = interrupt_check.load(std::memory_order_relaxed);
  if (check == nullptr) return;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);  // Several times cheaper than steady_clock.
  const std::int64_t tenth = 10 * now.tv_sec + now.tv_nsec / 100'000'000;
  if (tenth == last_checked_tenth) return;
  last_checked_tenth = tenth;
  const ErrorScope hosts_code("");
  check();
}

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

}  // namespace sievegrad::detail
