#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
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
#include <sievegrad/sparse/detail/conversions.h>

#include <cmath>

#include "fused_cross_entropy.h"
#include "loss_terms.h"
#include "positions.h"
#include "value_checks.h"

namespace sievegrad {

using namespace detail;

namespace {

class ClassLoss {
 public:
  ClassLoss(const Tensor& input, const Tensor& target, const ClassLossOptions& options,
            bool takes_logits)
      : input_(input), target_(target), options_(options), takes_logits_(takes_logits) {
    check_floating(input);
    if (!input.is_masked()) require_strided(input);
    // Class numbers are fewer than the input has rows.
    if (!target.is_masked() && !is_floating_point(target.dtype())) target_ = target.to_dense();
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
    check_values(target_, -target_rounding, 1 + target_rounding, target_rule,
                 "Divide counts by their sum.");
    const Tensor scores = scores_of(target_.is_masked() ? any(target_, dim_, true) : target_);
    const Tensor losses = smoothed(-summed_terms(scores), scores);
    return reduce_losses(losses, options_.reduction);
  }

  /// Each item's sum of weight x probability x score.
  Tensor summed_terms(const Tensor& scores) const {
    if (!target_.is_sparse() || target_.is_masked()) {
      return sum(weighted(possible(scores, target_)) * target_, dim_);
    }
    // A masked input's terms are present at the unstored positions too.
    if (scores.is_masked()) {
      const Tensor target =
          scores.is_sparse() ? target_.sparse_mask(scores.get_data()) : target_.to_dense();
      const Tensor present = wrap_like(values_of(target), scores);
      return sum(weighted(possible(scores, present)) * present, dim_);
    }
    const Pattern& pattern = pattern_of(target_);
    const Tensor stored = wrap(values_of(target_));
    const Tensor terms = possible(wrap(values_on(pattern, scores)), stored) * stored;
    return sum(weighted(wrap(values_of(terms), pattern)), dim_).to_dense();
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
  static Tensor possible(const Tensor& scores, const Tensor& target) {
    if (!compute::properties(scores.device()).is_asynchronous &&
        compute::count(compute::compare(CompareOp::Equal, filled(scores), -HUGE_VAL)) == 0) {
      return scores;
    }
    return where(logical_and(scores == -HUGE_VAL, target == 0), zeros_like(scores), scores);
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
