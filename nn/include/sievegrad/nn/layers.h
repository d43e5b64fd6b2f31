#pragma once

// Linear layers, embeddings, dropout and normalisation, as modules.

#include <sievegrad/nn/activations.h>
#include <sievegrad/nn/containers.h>
#include <sievegrad/nn/losses.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/dtypes.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/shaping.h>

#pragma GCC visibility push(default)
namespace sievegrad::nn {

/// Options of `Linear`.
struct LinearOptions {
  bool bias = true;
  DType dtype = get_default_dtype();
  Device device{};
};

/// y = x weight^T + bias, with a weight of [out, in]. Both start uniform within 1 / sqrt(fan-in).
class Linear : public Module {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  /// A layer whose parameters are these very leaves, so a weight given to two layers is tied.
  static Linear from_weight(const Tensor& weight, const Tensor& bias = {});

  Tensor forward(const Tensor& input) override;
  /// Draws the values afresh, on the same pattern.
  void reset_parameters();
  Tensors prunable_weights() const override { return {weight()}; }
  Tensor weight() const { return own_tensor("weight"); }
  /// Undefined if the layer has none.
  Tensor bias() const { return own_tensor("bias"); }

 private:
  friend class SparseLinear;
  Linear() = default;
};

/// Options of `SparseLinear`.
struct SparseLinearOptions {
  /// The share of the weight's entries that are not stored.
  double sparsity = 0;
  Layout layout = sparse_csr;
  bool bias = true;
  DType dtype = get_default_dtype();
  Device device{};
  /// For BSR and BSC. It must divide the weight's sizes.
  std::optional<Shape> blocksize{};
};

/// Linear with a sparse weight on a uniformly random pattern. It never holds a dense weight.
/// A row's fan-in is the count that it stores, so signals keep their size at any sparsity.
class SparseLinear : public Linear {
 public:
  SparseLinear(std::int64_t in_features, std::int64_t out_features,
               const SparseLinearOptions& options);
  /// A layer whose parameters are these very leaves. The weight must be sparse.
  static SparseLinear from_weight(const Tensor& weight, const Tensor& bias = {});

 private:
  SparseLinear() = default;
};

/// `embedding` with a table of [count, width], which starts standard normal. A padding row is zero.
/// Of `table_options`, only the dtype and the device count.
class Embedding : public Module {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
            const EmbeddingOptions& options = {}, const TensorOptions& table_options = {});
  /// A layer on the memory of `embeddings`, which is trained unless `freeze` is set.
  static Embedding from_pretrained(const Tensor& embeddings, bool freeze = true,
                                   const EmbeddingOptions& options = {});
  Tensor forward(const Tensor& input) override { return embedding(input, weight(), options_); }
  Tensor weight() const { return own_tensor("weight"); }

 private:
  Embedding() = default;

  EmbeddingOptions options_;
};

/// `embedding_bag` with a table like that of `Embedding`.
class EmbeddingBag : public Module {
 public:
  EmbeddingBag(std::int64_t num_embeddings, std::int64_t embedding_dim,
               const EmbeddingBagOptions& options = {}, const TensorOptions& table_options = {});
  /// A layer on the memory of `embeddings`, which is trained unless `freeze` is set.
  static EmbeddingBag from_pretrained(const Tensor& embeddings, bool freeze = true,
                                      const EmbeddingBagOptions& options = {});
  /// Each row of the matrix `input` is a bag.
  Tensor forward(const Tensor& input) override { return forward(input, {}); }
  /// The bags are the parts of the vector `input` that start at `offsets`.
  Tensor forward(const Tensor& input, const Tensor& offsets, const Tensor& per_sample_weights = {});
  using Module::operator();
  Tensor operator()(const Tensor& input, const Tensor& offsets,
                    const Tensor& per_sample_weights = {});
  Tensor weight() const { return own_tensor("weight"); }

 private:
  EmbeddingBag() = default;

  EmbeddingBagOptions options_;
};

/// Returns its input.
class Identity : public Module {
 public:
  Tensor forward(const Tensor& input) override { return input; }
};

/// Merges the dimensions from `start_dim` to `end_dim`.
class Flatten : public Module {
 public:
  Flatten() = default;
  explicit Flatten(std::int64_t start_dim, std::int64_t end_dim = -1)
      : start_dim_(start_dim), end_dim_(end_dim) {}
  Tensor forward(const Tensor& input) override { return flatten(input, start_dim_, end_dim_); }

 private:
  std::int64_t start_dim_ = 1;
  std::int64_t end_dim_ = -1;
};

/// `dropout` in training mode, and nothing in eval mode.
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);
  Tensor forward(const Tensor& input) override { return dropout(input, p_, is_training()); }

 private:
  double p_;
};

/// Options of `LayerNorm`.
struct NormLayerOptions {
  DType dtype = get_default_dtype();
  Device device{};
  /// Whether the layer learns a weight and, with `bias`, a bias.
  bool elementwise_affine = true;
  bool bias = true;
};

/// `layer_norm` with a learned weight and bias, which are undefined if the options leave them out.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Shape& normalized_shape, double eps = 1e-5,
                     const NormLayerOptions& options = {});
  template <std::size_t rank>
  explicit LayerNorm(const detail::BracedSizes<rank>& sizes)
      : LayerNorm(Shape(sizes, sizes + rank)) {}
  Tensor forward(const Tensor& input) override;
  Tensor weight() const { return own_tensor("weight"); }
  Tensor bias() const { return own_tensor("bias"); }

 private:
  Shape normalized_shape_;
  double eps_;
};

/// `group_norm` with a learned weight and bias, which are undefined without `affine`.
class GroupNorm : public Module {
 public:
  struct Options {
    double eps = 1e-5;
    bool affine = true;
    DType dtype = get_default_dtype();
    Device device{};
  };

  GroupNorm(std::int64_t num_groups, std::int64_t num_channels)
      : GroupNorm(num_groups, num_channels, Options()) {}
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const Options& options);
  Tensor forward(const Tensor& input) override {
    return group_norm(input, num_groups_, {weight(), bias(), eps_});
  }
  Tensor weight() const { return own_tensor("weight"); }
  Tensor bias() const { return own_tensor("bias"); }

 private:
  std::int64_t num_groups_;
  double eps_;
};

/// `rms_norm` with a learned weight, which is undefined if the options leave it out. It has no
/// bias.
class RMSNorm : public Module {
 public:
  struct Options {
    bool elementwise_affine = true;
    DType dtype = get_default_dtype();
    Device device{};
  };

  explicit RMSNorm(const Shape& normalized_shape, std::optional<double> eps = {})
      : RMSNorm(normalized_shape, eps, Options()) {}
  RMSNorm(const Shape& normalized_shape, std::optional<double> eps, const Options& options);
  template <std::size_t rank>
  explicit RMSNorm(const detail::BracedSizes<rank>& sizes) : RMSNorm(Shape(sizes, sizes + rank)) {}
  Tensor forward(const Tensor& input) override;
  Tensor weight() const { return own_tensor("weight"); }

 private:
  Shape normalized_shape_;
  std::optional<double> eps_;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
