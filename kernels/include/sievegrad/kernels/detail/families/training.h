#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/detail/op_codes.h>

#include <optional>
#include <span>
#include <variant>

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

  bool operator==(const SgdStep&) const = default;
};

struct AdamStep {
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  bool decoupled = false;  ///< AdamW: decay shrinks the value and stays out of the moments.
  Int step = 1;            ///< Counts from 1.

  bool operator==(const AdamStep&) const = default;
};

using StepRule = std::variant<SgdStep, AdamStep>;

/// The operands of `sgd_step` or `adam_step`, and the parts of the rule that are its own.
struct SteppedParameter {
  View values;
  const void* grad = nullptr;
  void* mean = nullptr;  ///< Or the velocity.
  void* square = nullptr;
  const std::int32_t* growth_steps = nullptr;
  /// Null, or the float32 values of a half parameter, which are stepped and rounded into it. One
  /// that does not round to its entry beforehand is replaced by that entry.
  float* master = nullptr;
  Int step = 1;
  bool first = false;
};

/// The parameters share no memory.
struct ManySteps {
  StepRule rule{};
  std::span<const SteppedParameter> parameters{};
};

struct Dropout {
  double p = 0;
  /// An element is kept if its uniform float32 number is at least p. Unset: as `kept` says.
  std::optional<RandomKey> key{};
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

#define SIEVEGRAD_MANY_STEPS_KERNELS(KERNEL) KERNEL(void step_many(const ManySteps& steps))

#define SIEVEGRAD_DROPOUT_KERNELS(KERNEL)                                                \
  /* out = in / (1 - p) where it is kept, and else 0. With a key, this writes `kept`. */ \
  KERNEL(void dropout(const Dropout& job, const View& in, bool* kept, const View& out))
