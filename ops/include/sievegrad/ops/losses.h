#pragma once

// Inputs and targets are strided, or masked in any layout. A term is present where both are, and
// the mean counts the present terms.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

enum class Reduction : std::uint8_t { None, Mean, Sum };

struct LossOptions {
  Reduction reduction = Reduction::Mean;
};

struct ClassLossOptions {
  Reduction reduction = Reduction::Mean;
  /// A factor for each class. With class numbers, the mean divides by the sum of the items'
  /// factors.
  Tensor weight{};
  /// Items of this class add nothing, and the mean does not count them.
  std::int64_t ignore_index = -100;
  /// The share of each target that is spread evenly over the classes. For `cross_entropy` alone.
  double label_smoothing = 0;
};

/// -log_softmax(input)[target], for logits of [classes] or [batch, classes, ...]. `target` holds
/// class numbers, in the input's shape without the classes, or probabilities, in its whole shape.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const ClassLossOptions& options = {});
/// -input[target], for logarithms of probabilities, and class numbers.
Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options = {});

/// (input - target)^2, for equal shapes.
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// -(t log(p) + (1 - t) log(1 - p)) for probabilities p and t. Each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const LossOptions& options = {});

/// `binary_cross_entropy` of sigmoid(input), without its overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const LossOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
