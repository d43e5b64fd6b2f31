#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/reduction.h>

#include "probabilities.h"

namespace sievegrad {
namespace {

using namespace detail;

constexpr std::string_view signed_labels_advice = "For labels of -1 and 1, pass (target + 1) / 2.";

/// Reduces `formula(input, target)` at each entry that is present in both.
Tensor pointwise_loss(const Tensor& input, const Tensor& target, const LossOptions& options,
                      Tensor (*formula)(const Tensor&, const Tensor&)) {
  check_floating(input);
  check_same_shape(input, target);
  Tensor losses;
  if (input.is_masked() || target.is_masked()) {
    losses = map_present({input, target}, [&](const Operands& plain) {
      return formula(plain[0].tensor(), plain[1].tensor());
    });
  } else {
    losses = formula(wrap(strided_values(input)), wrap(strided_values(target)));
  }
  if (options.reduction == Reduction::None) return losses;
  return options.reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

/// At least -100. Below 1e-12 its slope stays 1e12, so that a wholly wrong prediction still learns.
Tensor bounded_log(const Tensor& p) {
  constexpr double steepest = 1e12;
  const Tensor is_tiny = p < 1 / steepest;
  return where(is_tiny, clamp(log(p.detach()), -100) + (p - p.detach()) * steepest,
               log(where(is_tiny, 1, p)));
}

}  // namespace

const Operation mse_loss_op(mse_loss, "mse_loss(input, target, *, reduction='mean')",
                            "(input - target)^2, for equal shapes.", Precision::Widened,
                            in::Functional);
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return mse_loss_op.call(input, target, options, [&] {
    return pointwise_loss(input, target, options,
                          [](const Tensor& x, const Tensor& t) { return square(x - t); });
  });
}

const Operation binary_cross_entropy_op(
    binary_cross_entropy, "binary_cross_entropy(input, target, *, reduction='mean')",
    "-(t ln(p) + (1 - t) ln(1 - p)), where each logarithm is at least -100.", Precision::Widened,
    in::Functional);
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return binary_cross_entropy_op.call(input, target, options, [&] {
    return pointwise_loss(input, target, options, [](const Tensor& p, const Tensor& t) {
      check_probabilities(p, "input", 0, "For logits, use binary_cross_entropy_with_logits.");
      check_probabilities(t, "target", 0, signed_labels_advice);
      return -(t * bounded_log(p) + (1 - t) * bounded_log(1 - p));
    });
  });
}

const Operation binary_cross_entropy_with_logits_op(
    binary_cross_entropy_with_logits,
    "binary_cross_entropy_with_logits(input, target, *, reduction='mean')",
    "binary_cross_entropy of sigmoid(input), without its overflow.", Precision::Widened,
    in::Functional);
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const LossOptions& options) {
  return binary_cross_entropy_with_logits_op.call(input, target, options, [&] {
    return pointwise_loss(input, target, options, [](const Tensor& x, const Tensor& t) {
      check_probabilities(t, "target", target_rounding, signed_labels_advice);
      // One condition picks every branch, so that derivatives at 0 are those of
      // a smooth formula.
      const Tensor positive = x > 0;
      return where(positive, x, 0) - x * t + log1p(exp(where(positive, -x, x)));
    });
  });
}

}  // namespace sievegrad
