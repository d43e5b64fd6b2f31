#pragma once

// Optimizer steps in place, as in compute.h. They count as a write to the values.

#include <sievegrad/kernels/detail/compute.h>

#include <vector>

namespace sievegrad::detail::compute {

/// One parameter's arrays. State is contiguous, and in the values' accumulation dtype.
struct StepArrays {
  Array values;
  Array grad;      ///< In the values' dtype.
  Array mean{};    ///< Or the velocity, which is undefined without momentum.
  Array square{};  ///< Adam's alone.
  /// These two may be undefined; see SteppedParameter. Only a device that `steps_many` takes master
  /// values, and then for contiguous values.
  Array growth_steps{};
  Array master{};
};

inline bool steps_many(Device device) { return supports(device, ManySteps{}); }

void take_step(const StepRule& rule, const StepArrays& arrays);

/// While it lives, this thread's steps may be put off, and then taken in one kernel. Until `flush`,
/// nothing else may read or write their arrays.
class StepQueue {
 public:
  StepQueue();
  StepQueue(const StepQueue&) = delete;
  StepQueue& operator=(const StepQueue&) = delete;
  ~StepQueue();

  void flush();
  /// Flushes this thread's queue, if it has one.
  static void flush_open();

 private:
  friend void take_step(const StepRule& rule, const StepArrays& arrays);

  void add(const StepRule& rule, const StepArrays& arrays);

  StepQueue* outer_;
  std::vector<std::pair<StepRule, StepArrays>> steps_;
};

}  // namespace sievegrad::detail::compute
