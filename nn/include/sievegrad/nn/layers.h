#pragma once

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/layers.h>

#include <initializer_list>

#pragma GCC visibility push(default)
namespace sievegrad::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = float32;
  Device device{};
};

/// y = x weight^T + bias, with a weight of [out, in]. Both start uniform within 1 / sqrt(fan-in).
class Linear : public Module {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  /// A layer whose parameters are these very leaves, so a weight given to two layers is tied.
  static Linear from_weight(const Tensor& weight, const Tensor& bias = {});

  Tensor forward(const Tensor& input) override;
  Tensors prunable_weights() const override { return {weight_}; }
  const Tensor& weight() const { return weight_; }
  /// Undefined if the layer has none.
  const Tensor& bias() const { return bias_; }

 private:
  friend class SparseLinear;
  Linear() = default;
  void adopt(const Tensor& weight, const Tensor& bias);
  void initialise(const Tensor& weight, bool with_bias);

  Tensor weight_;
  Tensor bias_;
};

struct SparseLinearOptions {
  /// The share of the weight's entries that are not stored.
  double sparsity = 0;
  Layout layout = sparse_csr;
  bool bias = true;
  DType dtype = float32;
  Device device{};
  /// For BSR and BSC.
  std::optional<Shape> blocksize{};
};

/// Linear with a sparse weight on a uniformly random pattern. A row's fan-in is its stored count.
class SparseLinear : public Linear {
 public:
  SparseLinear(std::int64_t in_features, std::int64_t out_features,
               const SparseLinearOptions& options);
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
  Tensor forward(const Tensor& input) override;
  const Tensor& weight() const { return weight_; }

 private:
  Tensor weight_;
  EmbeddingOptions options_;
};

class ReLU : public Module {
 public:
  Tensor forward(const Tensor& input) override;
};

class GELU : public Module {
 public:
  Tensor forward(const Tensor& input) override;
};

class Tanh : public Module {
 public:
  Tensor forward(const Tensor& input) override;
};

class Sigmoid : public Module {
 public:
  Tensor forward(const Tensor& input) override;
};

/// Merges every dimension after the first.
class Flatten : public Module {
 public:
  Tensor forward(const Tensor& input) override;
};

/// `dropout` in training mode, and nothing in eval mode.
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);
  Tensor forward(const Tensor& input) override;

 private:
  double p_;
};

/// `layer_norm` with a learned weight and bias.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Shape& normalized_shape, double eps = 1e-5,
                     const TensorOptions& options = {});
  Tensor forward(const Tensor& input) override;
  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }

 private:
  Tensor weight_;
  Tensor bias_;
  double eps_;
};

/// A module of any kind, given by value or by pointer.
struct AnyModule {
  template <std::derived_from<Module> Kind>
  AnyModule(std::shared_ptr<Kind> given) : module(std::move(given)) {}
  template <std::derived_from<Module> Kind>
  AnyModule(Kind given) : module(std::make_shared<Kind>(std::move(given))) {}

  std::shared_ptr<Module> module;
};

/// Modules applied one after another, named "0", "1", and so on.
class Sequential : public Module {
 public:
  Sequential() = default;
  Sequential(std::initializer_list<AnyModule> modules);

  Tensor forward(const Tensor& input) override;
  void append(const AnyModule& module);
  std::size_t size() const { return named_children().size(); }
  Module& operator[](std::size_t position) const;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
