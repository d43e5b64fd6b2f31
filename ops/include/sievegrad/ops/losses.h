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

/// -log_softmax(input)[target], for logits of [classes] or [batch, classes, ...]. `target` holds
/// class numbers, in the input's shape without the classes, or probabilities, in its whole shape.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// (input - target)^2, for equal shapes.
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// -(t log(p) + (1 - t) log(1 - p)) for probabilities p. Each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const LossOptions& options = {});

/// `binary_cross_entropy` of sigmoid(input), without its overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const LossOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
