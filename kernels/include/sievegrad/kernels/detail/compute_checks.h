#pragma once

// Checks of values that do not make the host wait; see families/checks.h. The error of one that
// fails is raised in the thread that waits first, and in the thread that queued it.

#include <sievegrad/kernels/detail/compute.h>

#include <functional>

namespace sievegrad::detail::compute {

inline bool defers_checks(Device device) { return properties(device).is_asynchronous; }

/// `check` with the running operation's name, and this shape.
RangeCheck of_this_operation(RangeCheck check, const Shape& shape);

/// Every call of a kernel that holds a check is made by `launch` through this.
void queue_check(Device device, const std::function<void()>& launch);

/// Queues a check of `x`, which is not empty. Integers come back as from `Backend::check_range`.
Array check_later(const RangeCheck& check, const Array& x);

/// Waits for the device's open checks, if it has any, and throws the error of the first that
/// failed.
void raise_failed_check(Device device);

/// How many such errors this thread has thrown, and the latest again, for code that may clear one.
Int count_raised_checks();
[[noreturn]] void raise_latest_check();

/// `x`, or `otherwise` if a check has failed whose error is still to come.
Array unless_failed(const Array& x, ArrayOrNumber otherwise);

/// Notes that a leaf's gradient may follow from the checks that are open now, and from those that
/// its `earlier` memory followed from.
void note_open_checks(const Array& gradient, const std::shared_ptr<const CheckRound>& earlier);
/// Refuses a gradient that may follow from a check which is known to have failed. It does not wait.
void refuse_spoiled_gradient(const Array& gradient);

/// For a write that could put the result of a failed check into a parameter: `raise_failed_check`,
/// unless a HarmlessWrites lives on this thread.
void check_before_write(Device device);

/// For writes that reach no parameter, or that pass through `unless_failed`.
class HarmlessWrites {
 public:
  HarmlessWrites();
  HarmlessWrites(const HarmlessWrites&) = delete;
  HarmlessWrites& operator=(const HarmlessWrites&) = delete;
  ~HarmlessWrites();
};

}  // namespace sievegrad::detail::compute
