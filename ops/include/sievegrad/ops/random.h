#pragma once

// Samples from distributions. `rand` and its kin, which fill a shape, are in creation.h. All draw
// from the global generator, or from that of a GeneratorGuard. A sample gives the parameters of its
// distribution a gradient of zero.

#include <sievegrad/ops/creation.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Uniform integers on [low, high), with the shape, dtype, device and pattern of `like`.
Tensor randint_like(const Tensor& like, std::int64_t low, std::int64_t high,
                    const TensorOptions& options = {});

/// Normal numbers, for strided or masked tensors that broadcast. Two numbers need a `size`, and
/// they alone take the options.
Tensor normal(const Operand& mean, const Operand& deviation = 1,
              const std::optional<Shape>& size = {}, const TensorOptions& options = {});

/// 1 with the probability that each entry holds, or with `p`, and else 0. It keeps a pattern and a
/// mask.
Tensor bernoulli(const Tensor& x, std::optional<double> p = {});

/// Overwrites the stored entries of `x` with such draws, and returns it. `p` is a number, or a
/// strided tensor that broadcasts to `x`.
Tensor bernoulli_(const Tensor& x, const Operand& p = 0.5);
/// Overwrites the stored entries of `x` with exponential numbers of mean 1 / rate, and returns it.
Tensor exponential_(const Tensor& x, double rate = 1);

/// int64 positions in a vector, or in each row of a matrix, drawn in proportion to the
/// weights. An absent position is never drawn. Without replacement, those of weight 0 come last.
Tensor multinomial(const Tensor& weights, std::int64_t num_samples, bool replacement = false);

/// The options of `gumbel_softmax`.
struct GumbelOptions {
  double tau = 1;
  /// Give 1 at the largest entry and 0 elsewhere, with the gradient of the softmax.
  bool hard = false;
  std::int64_t dim = -1;
};

/// softmax((logits + Gumbel noise) / tau) of a strided or masked tensor. It is differentiable.
Tensor gumbel_softmax(const Tensor& logits, const GumbelOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
