#pragma once

namespace sievegrad::detail {

/// Lets the host program end a long loop, as Python does on Ctrl-C, by throwing the host's own
/// exception, which is no `Error`. It costs a few nanoseconds. The host may run any code in it, so
/// call it with no lock held, and not from a task of the thread pool.
void check_interrupt();

/// From then on, `check_interrupt` calls `check`, up to ten times a second on each thread.
void set_interrupt_check(void (*check)());

}  // namespace sievegrad::detail
