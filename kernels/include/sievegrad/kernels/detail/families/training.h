#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

/// Which numbers to draw. Element i depends on (seed, stream, i) alone.
struct RandomKey {
  std::uint64_t seed = 0;
  std::uint64_t stream = 0;
};

struct SgdStep {
  double lr = 0;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool first = false;  ///< The velocity holds nothing yet, and starts as the gradient.
};

struct AdamStep {
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  bool decoupled = false;  ///< AdamW: decay shrinks the value and stays out of the moments.
  Int step = 1;            ///< Counts from 1.
};

}  // namespace sievegrad::detail

// The formulas are in random_math.h and optimizer_math.h. Optimizer steps work in place on floating
// vectors, and their state is float64 for float64 values, else float32.
#define SIEVEGRAD_TRAINING_KERNELS(KERNEL)                                                         \
  KERNEL(void random(Distribution distribution, RandomKey key, const View& out))                   \
  /* `velocity` is null without momentum. */                                                       \
  KERNEL(void sgd_step(const SgdStep& step, const View& values, const void* grad, void* velocity)) \
  /* `growth_steps` is null, or counts for each value the steps taken before it was grown. */      \
  KERNEL(void adam_step(const AdamStep& step, const View& values, const void* grad, void* mean,    \
                        void* square, const std::int32_t* growth_steps))
