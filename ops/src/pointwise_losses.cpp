#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>

#include <cfloat>
#include <cmath>

#include "loss_terms.h"
#include "value_checks.h"

namespace sievegrad {

using namespace detail;

namespace {

constexpr std::string_view signed_labels_advice = "For labels of -1 and 1, pass (target + 1) / 2.";

/// Strided tensors that broadcast to the input. The weights may be undefined.
struct LossOperands {
  Tensor x;
  Tensor target;
  Tensor weight{};
  Tensor pos_weight{};

  /// These operands after `change`, which sees the defined ones in their order.
  LossOperands mapped(const std::function<Tensor(const Tensor&)>& change) const {
    LossOperands changed = *this;
    for_each_field(changed, [&](Tensor& each) {
      if (each.defined()) each = change(each);
    });
    return changed;
  }
};
using LossFormula = std::function<Tensor(const LossOperands&)>;

/// The coordinates of the stored entries, as `index_put_` takes them.
std::vector<Tensor> stored_positions(const Tensor& x) {
  const Entries entries = entries_of(x.detach());
  std::vector<Tensor> at;
  at.reserve(entries.at.along.size());
  for (const Array& positions : entries.at.along) at.push_back(wrap(positions));
  return at;
}

/// The terms for a target of zero, with those of the stored entries written over them. Adding
/// differences instead would lose the small terms of a good prediction to rounding.
Tensor terms_of_sparse_target(const LossOperands& given, const LossFormula& formula) {
  const Pattern& pattern = pattern_of(given.target);
  const Tensor stored =
      formula(given.mapped([&](const Tensor& x) { return wrap(values_on(pattern, x)); }));
  LossOperands unstored = given;
  unstored.target = zeros({}, {stored.dtype(), stored.device()});
  return index_put_(formula(unstored), stored_positions(given.target), flatten(stored));
}

/// `formula` at each entry that is present in all operands.
Tensor loss_terms(LossOperands given, const LossFormula& formula) {
  check_floating(given.x);
  check_same_shape(given.x, given.target);
  for (Tensor* weight : {&given.weight, &given.pos_weight}) {
    if (!weight->defined()) continue;
    if (!broadcasts_to(weight->shape(), given.x.shape())) {
      fail<ShapeError>("a weight of shape {} does not broadcast to the input's, {}.",
                       weight->shape(), given.x.shape());
    }
    *weight = weight->to(given.x.dtype());
  }
  Operands listed;
  for_each_field(given, [&](const Tensor& x) {
    if (x.defined()) listed.emplace_back(x);
  });
  if (std::ranges::any_of(listed, is_masked)) {
    return map_present(listed, [&](const Operands& plain) {
      auto next = plain.begin();
      return formula(given.mapped([&](const Tensor& /*masked*/) { return (next++)->tensor(); }));
    });
  }
  for (const Tensor* x : {&given.x, &given.weight, &given.pos_weight}) {
    if (x->defined()) require_strided(*x);
  }
  return given.target.is_sparse() ? terms_of_sparse_target(given, formula) : formula(given);
}

/// `formula` of input - target, which must be even and keep zero at zero. A sparse operand is
/// subtracted at its stored entries alone.
Tensor difference_terms(const Tensor& input, const Tensor& target,
                        const std::function<Tensor(const Tensor&)>& formula) {
  if ((!input.is_sparse() && !target.is_sparse()) || target.is_masked() || input.is_masked()) {
    return loss_terms({input, target},
                      [&](const LossOperands& at) { return formula(at.x - at.target); });
  }
  check_floating(input);
  check_same_shape(input, target);
  if (input.is_sparse() && target.is_sparse()) return formula(input - target);
  const Tensor& whole = input.is_sparse() ? target : input;
  const Tensor& stored = input.is_sparse() ? input : target;
  const DType dtype = promote_types(input.dtype(), target.dtype());
  const Tensor difference = whole.dtype() == dtype ? whole.clone() : whole.to(dtype);
  return formula(
      index_put_(difference, stored_positions(stored), -stored.flat_values().to(dtype), true));
}

Tensor times_weight(const Tensor& terms, const Tensor& weight) {
  return weight.defined() ? terms * weight : terms;
}

/// d^2 / 2 where |d| is at most `delta`, and a line of that slope further out.
Tensor huber_terms(const Tensor& d, double delta) {
  const Tensor slope = clamp(d, -delta, delta);
  return slope * (d - 0.5 * slope);
}

/// At least -100. Below 1e-12 its slope stays 1e12, so that a wholly wrong prediction still learns.
Tensor bounded_log(const Tensor& p) {
  constexpr double steepest = 1e12;
  const Tensor is_tiny = p < 1 / steepest;
  return where(is_tiny, clamp(log(p.detach()), -100) + (p - p.detach()) * steepest,
               log(where(is_tiny, 1, p)));
}

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<KLDivReduction>() {
  return {"none", "mean", "sum", "batchmean"};
}

const Operation mse_loss_op(mse_loss, "mse_loss(input, target, *, reduction='mean')",
                            "(input - target)^2, for equal shapes.", Precision::Widened,
                            in::Functional);
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return mse_loss_op.call(input, target, options, [&] {
    const auto formula = [](const Tensor& d) { return square(d); };
    return reduce_losses(difference_terms(input, target, formula), options.reduction);
  });
}

const Operation l1_loss_op(l1_loss, "l1_loss(input, target, *, reduction='mean')",
                           "|input - target|, for equal shapes.", Precision::Widened,
                           in::Functional);
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return l1_loss_op.call(input, target, options, [&] {
    const auto formula = [](const Tensor& d) { return abs(d); };
    return reduce_losses(difference_terms(input, target, formula), options.reduction);
  });
}

const Operation smooth_l1_loss_op(
    smooth_l1_loss, "smooth_l1_loss(input, target, *, reduction='mean', beta=1.0)",
    "d^2 / (2 beta) for differences d within beta, and |d| - beta / 2 further out.",
    Precision::Widened, in::Functional);
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options) {
  return smooth_l1_loss_op.call(input, target, options, [&] {
    const double beta = options.beta;
    check_setting("beta", beta, 0, DBL_MAX);
    const auto formula = [beta](const Tensor& d) {
      return beta == 0 ? abs(d) : huber_terms(d, beta) / beta;
    };
    return reduce_losses(difference_terms(input, target, formula), options.reduction);
  });
}

const Operation huber_loss_op(
    huber_loss, "huber_loss(input, target, reduction='mean', delta=1.0)",
    "d^2 / 2 for differences d within delta, and delta (|d| - delta / 2) further out.",
    Precision::Widened, in::Functional);
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  return huber_loss_op.call(input, target, options, [&] {
    const double delta = options.delta;
    if (!(delta > 0)) fail<ValueError>("delta is {}, but must be above 0.", delta);
    const auto formula = [delta](const Tensor& d) { return huber_terms(d, delta); };
    return reduce_losses(difference_terms(input, target, formula), options.reduction);
  });
}

const Operation kl_div_op(
    kl_div, "kl_div(input, target, *, reduction='mean', log_target=False)",
    "target (ln(target) - input), for logarithms of probabilities. 'batchmean' gives the "
    "divergence: the sum, divided by the count of items.",
    Precision::Widened, in::Functional);
Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivOptions& options) {
  return kl_div_op.call(input, target, options, [&] {
    const Tensor terms = loss_terms({input, target}, [&](const LossOperands& at) {
      const Tensor t = at.target.to(promote_types(at.x.dtype(), at.target.dtype()));
      if (options.log_target) return exp(t) * (t - at.x);
      // A class without probability adds nothing, even if the input makes it impossible.
      const Tensor is_zero = t == 0;
      return t * (log(where(is_zero, 1, t)) - where(logical_and(is_zero, isinf(at.x)), 0, at.x));
    });
    if (options.reduction != KLDivReduction::BatchMean) {
      return reduce_losses(terms, static_cast<Reduction>(options.reduction));
    }
    if (terms.dim() < 2) return mean(terms);
    Dims within_item = dims_below(terms.dim());
    within_item.erase(0);
    return mean(sum(terms, within_item));
  });
}

const Operation binary_cross_entropy_op(
    binary_cross_entropy, "binary_cross_entropy(input, target, *, reduction='mean', weight=None)",
    "-weight (t ln(p) + (1 - t) ln(1 - p)), where each logarithm is at least -100.",
    Precision::Widened, in::Functional);
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BCELossOptions& options) {
  return binary_cross_entropy_op.call(input, target, options, [&] {
    const auto formula = [](const LossOperands& at) {
      const auto& [p, t, weight, unused] = at;
      check_values(p, 0, 1, "the input must hold probabilities, from 0 to 1",
                   "For logits, use binary_cross_entropy_with_logits.");
      check_values(t, 0, 1, target_rule, signed_labels_advice);
      return times_weight(-(t * bounded_log(p) + (1 - t) * bounded_log(1 - p)), weight);
    };
    return reduce_losses(loss_terms({input, target, options.weight}, formula), options.reduction);
  });
}

const Operation binary_cross_entropy_with_logits_op(
    binary_cross_entropy_with_logits,
    "binary_cross_entropy_with_logits(input, target, *, reduction='mean', weight=None, "
    "pos_weight=None)",
    "binary_cross_entropy of sigmoid(input), without its overflow.", Precision::Widened,
    in::Functional);
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BCEWithLogitsLossOptions& options) {
  return binary_cross_entropy_with_logits_op.call(input, target, options, [&] {
    const auto formula = [](const LossOperands& at) {
      const auto& [x, t, weight, pos_weight] = at;
      check_values(t, -target_rounding, 1 + target_rounding, target_rule, signed_labels_advice);
      // One condition picks every branch, so that derivatives at 0 are those of a smooth formula.
      const Tensor positive = x > 0;
      const Tensor tail = log1p(exp(where(positive, -x, x)));
      if (!pos_weight.defined()) return times_weight(where(positive, x, 0) - x * t + tail, weight);
      const Tensor share = t.to(promote_types(x.dtype(), t.dtype()));
      return times_weight(pos_weight * share * (where(positive, 0, -x) + tail) +
                              (1 - share) * (where(positive, x, 0) + tail),
                          weight);
    };
    return reduce_losses(loss_terms({input, target, options.weight, options.pos_weight}, formula),
                         options.reduction);
  });
}

}  // namespace sievegrad
