#pragma once

// The functions behind dropout, embedding and normalisation layers.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// In training, zeroes each stored entry with probability `p` and divides the rest by 1 - p.
/// A sparse tensor keeps its pattern.
Tensor dropout(const Tensor& input, double p = 0.5, bool training = true);

/// The options of `embedding`.
struct EmbeddingOptions {
  /// Give a leaf a COO gradient with just the rows that were looked up.
  bool sparse = false;
  /// A row that gets no gradient.
  std::optional<std::int64_t> padding_idx{};
};

/// The rows of the strided `weight` that the int32 or int64 `input` lists, as [input..., width].
/// An absent index gives an absent row.
Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options = {});

/// How `embedding_bag` reduces the rows of a bag.
enum class BagMode : std::uint8_t { Sum, Mean, Max };

/// The options of `embedding_bag`.
struct EmbeddingBagOptions {
  /// Equal maxima share the gradient.
  BagMode mode = BagMode::Mean;
  /// Give a leaf a COO gradient with just the rows that were looked up.
  bool sparse = false;
  /// For Sum, a factor for each index.
  Tensor per_sample_weights{};
  /// Whether the last offset ends the last bag, and starts none.
  bool include_last_offset = false;
  /// An index that is left out of its bag.
  std::optional<std::int64_t> padding_idx{};
};

/// Reduces the rows of `weight` that each bag lists, to [bags, width], without holding them all.
/// `input` is a matrix with a bag in each row, or a vector in which bags start at `offsets`.
/// An empty bag gives zeros. Absent indices are left out, and a bag with none present is absent.
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets = {},
                     const EmbeddingBagOptions& options = {});

/// The options of `layer_norm` and `group_norm`. The weight and the bias may be undefined.
struct LayerNormOptions {
  Tensor weight{};
  Tensor bias{};
  double eps = 1e-5;
};

/// (x - mean) / sqrt(variance + eps) x weight + bias over the last dimensions, whose sizes are
/// `normalized_shape`. The variance is the biased one.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const LayerNormOptions& options = {});

/// The same over each group of channels of each item of [batch, channels, ...]. The weight and the
/// bias have a number for each channel.
Tensor group_norm(const Tensor& input, std::int64_t num_groups,
                  const LayerNormOptions& options = {});

/// The options of `rms_norm`.
struct RMSNormOptions {
  Tensor weight{};
  /// Unset: the epsilon of float64 for that dtype, and else of float32.
  std::optional<double> eps{};
};

/// x / sqrt(mean(x^2) + eps) x weight over the last dimensions, whose sizes are `normalized_shape`.
/// A sparse input keeps its pattern.
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape,
                const RMSNormOptions& options = {});

/// The options of `batch_norm`.
struct BatchNormOptions {
  /// Both or neither. In training they move towards the batch's mean and unbiased variance.
  Tensor running_mean{};
  Tensor running_var{};
  Tensor weight{};
  Tensor bias{};
  /// Use the batch's statistics, and not the running ones.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// (x - mean) / sqrt(variance + eps) x weight + bias for each channel of [batch, channels, ...].
Tensor batch_norm(const Tensor& input, const BatchNormOptions& options);

/// The options of `normalize`.
struct NormalizeOptions {
  double p = 2;
  Dims dims{1};
  double eps = 1e-12;
};

/// x / max(vector_norm(x, p, dims), eps), in any layout.
Tensor normalize(const Tensor& input, const NormalizeOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
