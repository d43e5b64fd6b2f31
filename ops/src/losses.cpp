#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/searching.h>

#include <cmath>

#include "fused_cross_entropy.h"
#include "positions.h"

namespace sievegrad {

using namespace detail;

namespace {

/// What a computed target, such as a mixture of labels in bfloat16, may lie outside 0 to 1.
constexpr double target_rounding = 0.01;
constexpr std::string_view signed_labels_advice = "For labels of -1 and 1, pass (target + 1) / 2.";

[[noreturn]] void refuse_probability(const FailedCheck& failed) {
  fail<ValueError>("the {} must hold probabilities, from 0 to 1, but holds {:g}. {}{}",
                   failed.check.what, failed.real, failed.check.advice, failed.remark);
}

/// Refuses a present entry that is NaN, or more than `slack` outside 0 to 1.
void check_probabilities(const Tensor& x, std::string_view what, double slack,
                         std::string_view advice) {
  using enum CompareOp;
  const Array given = filled(x).alias();
  const Array p = is_floating_point(given.dtype()) ? given : compute::cast(given, float32);
  const RangeCheck check{.low = -slack,
                         .high = 1 + slack,
                         .raise = refuse_probability,
                         .what = what,
                         .advice = advice};
  if (compute::defers_checks(p.device()) && p.numel() > 0) {
    compute::check_later(check, p);
    return;
  }
  const Array is_inside = compute::binary(BinaryOp::Minimum, compute::compare(LessEqual, -slack, p),
                                          compute::compare(LessEqual, p, 1 + slack));
  if (compute::count(is_inside).value_or(p.numel()) == p.numel()) return;
  const Int bad = first_true(compute::compare(Equal, is_inside, false));
  refuse_probability({.check = check, .real = element_at(p, bad).to_double()});
}

Tensor reduce_losses(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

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
  return reduce_losses(losses, options.reduction);
}

/// At least -100. Below 1e-12 its slope stays 1e12, so that a wholly wrong prediction still learns.
Tensor bounded_log(const Tensor& p) {
  constexpr double steepest = 1e12;
  const Tensor is_tiny = p < 1 / steepest;
  return where(is_tiny, clamp(log(p.detach()), -100) + (p - p.detach()) * steepest,
               log(where(is_tiny, 1, p)));
}

class ClassLoss {
 public:
  ClassLoss(const Tensor& input, const Tensor& target, const ClassLossOptions& options,
            bool takes_logits)
      : input_(input), target_(target), options_(options), takes_logits_(takes_logits) {
    check_floating(input);
    if (!input.is_masked()) require_strided(input);
    if (!input.is_masked() && !target.is_masked()) require_strided(target);
    if (input.dim() == 0) fail<ShapeError>("the input needs a dimension of classes.");
    if (!(options.label_smoothing >= 0 && options.label_smoothing <= (takes_logits ? 1 : 0))) {
      fail<ValueError>("label_smoothing is {}, but must be from 0 to 1, and is for cross_entropy.",
                       options.label_smoothing);
    }
    dim_ = input.dim() == 1 ? 0 : 1;
    classes_ = input.size(dim_);
    if (options.weight.defined() && floating_values(options.weight).shape() != classes_) {
      fail<ShapeError>("the weight has shape {}, not [{}].", options.weight.shape(), classes_);
    }
  }

  Tensor value() {
    const bool has_probabilities = is_floating_point(target_.dtype());
    if (!has_probabilities) check_class_numbers();
    if (Tensor loss = of_rows(); loss.defined()) return loss;
    if (takes_logits_ && !has_probabilities) {
      if (Tensor loss = fused_cross_entropy(input_, target_, options_); loss.defined()) return loss;
    }
    // Halves must not round between the steps.
    const DType dtype = input_.dtype();
    if (is_half(dtype)) input_ = input_.to(float32);
    const Tensor loss = has_probabilities ? of_probabilities() : of_class_numbers();
    return is_half(dtype) ? loss.to(promote_types(dtype, target_.dtype())) : loss;
  }

 private:
  /// The loss of the present tokens alone. Undefined unless the input has rows of classes, with a
  /// class number for each.
  Tensor of_rows() const {
    if (is_floating_point(target_.dtype()) || dim_ == 0 || target_.is_sparse()) return {};
    const std::optional rows = Rows::found_in(input_, dim_);
    const Tensor labels = rows ? unsqueeze(target_, dim_) : Tensor();
    if (!rows || rows->count() == 0 || !rows->are_present_in(labels)) return {};
    // Each row is an item of the batch, and [rows, classes] is the shape that the kernels take.
    const Array scores = rows->gathered(input_);
    const Shape last = part_of(scores.shape(), 3, scores.rank());
    const Shape rest = checked_numel(last) == 1 ? Shape() : last;
    const Int items = scores.size(0) * scores.size(1);
    const Array numbers = rows->gathered(labels);
    const Tensor loss =
        ClassLoss(wrap(prim::reshape(scores, joined({items, classes_}, rest))),
                  wrap(prim::reshape(numbers, joined(items, rest))), options_, takes_logits_)
            .value();
    if (options_.reduction == Reduction::None) {
      return squeeze(rows->packed(prim::reshape(values_of(loss), numbers.shape())), dim_);
    }
    return wrap(values_of(loss), {}, compute::full({}, true, boolean, loss.device()));
  }

  Tensor of_probabilities() const {
    if (target_.shape() != input_.shape() || !takes_logits_) {
      fail<ShapeError>(
          "a {} target holds probabilities for cross_entropy, in the input's shape {}, and this "
          "has {}. Convert class numbers with to(int64).",
          target_.dtype(), input_.shape(), target_.shape());
    }
    if (options_.ignore_index >= 0) {
      fail<ValueError>("ignore_index is {}, but a target of probabilities has no class numbers.",
                       options_.ignore_index);
    }
    check_probabilities(target_, "target", target_rounding, "Divide counts by their sum.");
    const Tensor scores = scores_of(target_.is_masked() ? any(target_, dim_, true) : target_);
    const Tensor losses = smoothed(-sum(weighted(possible(scores)) * target_, dim_), scores);
    return reduce_losses(losses, options_.reduction);
  }

  void check_class_numbers() const {
    Shape expected = input_.shape();
    expected.erase(dim_);
    if (target_.shape() != expected) {
      fail<ShapeError>("an input of shape {} needs class numbers of shape {}, not {}.",
                       input_.shape(), expected, target_.shape());
    }
  }

  Tensor of_class_numbers() const {
    const Tensor given = target_.to_dense().to(int64);
    const Tensor counts = given.get_data() != options_.ignore_index;
    const Tensor labels =
        wrap(checked_positions(where(counts, given.get_data(), 0), classes_, "target"));
    const Tensor scores = scores_of(unsqueeze(given, dim_));
    Tensor own = -squeeze(gather(scores, dim_, unsqueeze(labels, dim_)), dim_);
    Tensor shares = counts.to(own.dtype());
    if (options_.weight.defined()) {
      shares = shares * reshape(index_select(class_weights(), 0, flatten(labels)), target_.shape());
      own = own * shares;
    }
    const Tensor losses = where(counts, smoothed(own, scores), zeros_like(own));
    if (options_.reduction != Reduction::Mean) return reduce_losses(losses, options_.reduction);
    return sum(losses) / sum(losses.is_masked() ? shares * ones_like(losses) : shares);
  }

  /// Absent for the items that are absent in `items`, which has size 1 along the classes.
  Tensor scores_of(const Tensor& items) const {
    const Tensor x =
        items.is_masked() ? input_ * ones_like(items.to_dense(), {input_.dtype()}) : input_;
    return takes_logits_ ? log_softmax(x, dim_) : x;
  }

  /// With 0 for each impossible class that has no probability, whose term would be 0 x infinity.
  Tensor possible(const Tensor& scores) const {
    if (!compute::properties(scores.device()).is_asynchronous &&
        compute::count(compute::compare(CompareOp::Equal, filled(scores), -HUGE_VAL)) == 0) {
      return scores;
    }
    return where(logical_and(scores == -HUGE_VAL, target_ == 0), zeros_like(scores), scores);
  }

  Tensor class_weights() const { return options_.weight.to(input_.dtype()); }

  Tensor weighted(const Tensor& scores) const {
    if (!options_.weight.defined()) return scores;
    return scores * reshape(class_weights(), joined(classes_, padded({}, input_.dim() - dim_ - 1)));
  }

  Tensor smoothed(const Tensor& losses, const Tensor& scores) const {
    const double share = options_.label_smoothing;
    return share == 0 ? losses
                      : (1 - share) * losses - share * mean(weighted(scores), dim_).to_dense();
  }

  Tensor input_;
  Tensor target_;
  const ClassLossOptions& options_;
  bool takes_logits_;
  Int dim_ = 0;
  Int classes_ = 0;
};

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<Reduction>() {
  return {"none", "mean", "sum"};
}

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
      // One condition picks every branch, so that derivatives at 0 are those of a smooth formula.
      const Tensor positive = x > 0;
      return where(positive, x, 0) - x * t + log1p(exp(where(positive, -x, x)));
    });
  });
}

const Operation cross_entropy_op(
    cross_entropy,
    "cross_entropy(input, target, *, reduction='mean', weight=None, ignore_index=-100, "
    "label_smoothing=0.0)",
    "-log_softmax(input)[target], where target holds class numbers or probabilities.",
    Precision::Float32, in::Functional);
Tensor cross_entropy(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  return cross_entropy_op.call(input, target, options,
                               [&] { return ClassLoss(input, target, options, true).value(); });
}

const Operation nll_loss_op(nll_loss,
                            "nll_loss(input, target, *, reduction='mean', weight=None, "
                            "ignore_index=-100, label_smoothing=0.0)",
                            "-input[target], for logarithms of probabilities.", Precision::Float32,
                            in::Functional);
Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  return nll_loss_op.call(input, target, options,
                          [&] { return ClassLoss(input, target, options, false).value(); });
}

}  // namespace sievegrad
