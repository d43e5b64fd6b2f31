#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>

#include <cmath>

#include "positions.h"
#include "probabilities.h"
#include "reduced_dims.h"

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

  Tensor of_probabilities() const {
    if (target_.shape() != input_.shape() || !takes_logits_) {
      fail<ShapeError>(
          "a {} target holds probabilities for cross_entropy, in the input's shape {}, and this "
          "has "
          "{}. Convert class numbers with to(int64).",
          target_.dtype(), input_.shape(), target_.shape());
    }
    if (options_.ignore_index >= 0) {
      fail<ValueError>("ignore_index is {}, but a target of probabilities has no class numbers.",
                       options_.ignore_index);
    }
    check_probabilities(target_, "target", target_rounding, "Divide counts by their sum.");
    const Tensor scores = scores_of(target_.is_masked() ? any(target_, dim_, true) : target_);
    const Tensor losses = smoothed(-sum(weighted(possible(scores)) * target_, dim_), scores);
    return options_.reduction == Reduction::Mean ? mean(losses) : summed_or_not(losses);
  }

  Tensor of_class_numbers() const {
    Shape expected = input_.shape();
    expected.erase(dim_);
    if (target_.shape() != expected) {
      fail<ShapeError>("an input of shape {} needs class numbers of shape {}, not {}.",
                       input_.shape(), expected, target_.shape());
    }
    const Tensor given = target_.to_dense().to(int64);
    const Tensor counts = given.get_data() != options_.ignore_index;
    const Tensor labels =
        wrap(checked_positions(where(counts, given.get_data(), 0), classes_, "target"));
    const Tensor scores = scores_of(unsqueeze(given, dim_));
    Tensor own = -squeeze(gather(scores, dim_, unsqueeze(labels, dim_)), dim_);
    Tensor shares = counts.to(own.dtype());
    if (options_.weight.defined()) {
      shares = shares * reshape(index_select(class_weights(), 0, flatten(labels)), expected);
      own = own * shares;
    }
    const Tensor losses = where(counts, smoothed(own, scores), zeros_like(own));
    if (options_.reduction != Reduction::Mean) return summed_or_not(losses);
    return sum(losses) / sum(losses.is_masked() ? shares * ones_like(losses) : shares);
  }

 private:
  /// Absent for the items that are absent in `items`, which has size 1 along the classes.
  Tensor scores_of(const Tensor& items) const {
    const Tensor x =
        items.is_masked() ? input_ * ones_like(items.to_dense(), {input_.dtype()}) : input_;
    return takes_logits_ ? log_softmax(x, dim_) : x;
  }

  /// With 0 for each impossible class that has no probability, whose term would be 0 x infinity.
  Tensor possible(const Tensor& scores) const {
    if (compute::count(compute::compare(CompareOp::Equal, filled(scores), -HUGE_VAL)) == 0) {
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

  Tensor summed_or_not(const Tensor& losses) const {
    return options_.reduction == Reduction::Sum ? sum(losses) : losses;
  }

  const Tensor& input_;
  const Tensor& target_;
  const ClassLossOptions& options_;
  bool takes_logits_;
  Int dim_ = 0;
  Int classes_ = 0;
};

Tensor class_loss(bool takes_logits, const Tensor& input, const Tensor& target,
                  const ClassLossOptions& options) {
  const ClassLoss loss(input, target, options, takes_logits);
  return is_floating_point(target.dtype()) ? loss.of_probabilities() : loss.of_class_numbers();
}

}  // namespace

const Operation cross_entropy_op(
    cross_entropy,
    "cross_entropy(input, target, *, reduction='mean', weight=None, ignore_index=-100, "
    "label_smoothing=0.0)",
    "-log_softmax(input)[target], where target holds class numbers or probabilities.",
    Precision::Widened, in::Functional);
Tensor cross_entropy(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  return cross_entropy_op.call(input, target, options,
                               [&] { return class_loss(true, input, target, options); });
}

const Operation nll_loss_op(nll_loss,
                            "nll_loss(input, target, *, reduction='mean', weight=None, "
                            "ignore_index=-100, label_smoothing=0.0)",
                            "-input[target], for logarithms of probabilities.", Precision::Widened,
                            in::Functional);
Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  return nll_loss_op.call(input, target, options,
                          [&] { return class_loss(false, input, target, options); });
}

}  // namespace sievegrad
