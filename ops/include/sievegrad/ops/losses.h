#pragma once

// Loss functions.
//
// Inputs are strided, or masked in any layout. A target may also be sparse, and is then zero where
// it stores nothing. So may the input of the four losses of a difference, whose terms are sparse if
// both operands are. A term is present where all operands are, and the mean counts the present
// ones.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Whether a loss returns its terms, their mean or their sum.
enum class Reduction : std::uint8_t { None, Mean, Sum };

/// The options of `binary_cross_entropy`.
struct BCELossOptions {
  Reduction reduction = Reduction::Mean;
  /// A factor for each term, which broadcasts to the input.
  Tensor weight{};
};

/// The options of `binary_cross_entropy_with_logits`.
struct BCEWithLogitsLossOptions {
  Reduction reduction = Reduction::Mean;
  Tensor weight{};
  /// A factor for the part of each term that belongs to the label 1. It broadcasts to the input.
  Tensor pos_weight{};
};

/// The options of `mse_loss` and `l1_loss`.
struct LossOptions {
  Reduction reduction = Reduction::Mean;

  /// The binary losses take these options too.
  operator BCELossOptions() const { return {reduction}; }
  operator BCEWithLogitsLossOptions() const { return {reduction}; }
};

/// The options of `smooth_l1_loss`.
struct SmoothL1LossOptions {
  Reduction reduction = Reduction::Mean;
  double beta = 1;
};

/// The options of `huber_loss`.
struct HuberLossOptions {
  Reduction reduction = Reduction::Mean;
  double delta = 1;
};

/// The first three are those of Reduction. BatchMean divides the sum by the count of items along
/// the first dimension, which gives the divergence.
enum class KLDivReduction : std::uint8_t { None, Mean, Sum, BatchMean };

/// The options of `kl_div`.
struct KLDivOptions {
  KLDivReduction reduction = KLDivReduction::Mean;
  /// Whether the target holds logarithms too.
  bool log_target = false;
};

/// The options of `cross_entropy` and `nll_loss`.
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

/// |input - target|.
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
/// d^2 / 2 for differences d within delta, and delta (|d| - delta / 2) further out.
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});
/// `huber_loss` with a delta of beta, divided by beta. For a beta of 0 it is `l1_loss`.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options = {});

/// target (log(target) - input), for logarithms of probabilities. It is 0 where the target is.
Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivOptions& options = {});

/// -(t log(p) + (1 - t) log(1 - p)) for probabilities p and t. Each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BCELossOptions& options = {});

/// `binary_cross_entropy` of sigmoid(input), without its overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BCEWithLogitsLossOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
