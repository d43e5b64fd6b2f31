#include <sievegrad/kernels/generator.h>
#include <sievegrad/nn/init.h>
#include <sievegrad/nn/layers.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>

#include "parameters.h"

namespace sievegrad::nn {

using namespace detail;

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  const ErrorScope scope("Linear");
  initialise(empty({out_features, in_features}, {options.dtype, options.device}), options.bias);
}

Linear Linear::from_weight(const Tensor& weight, const Tensor& bias) {
  const ErrorScope scope("Linear");
  Linear layer;
  layer.adopt(weight, bias);
  return layer;
}

void Linear::adopt(const Tensor& weight, const Tensor& bias) {
  if (weight.dim() != 2)
    fail<ShapeError>("the weight has shape {}, not [out, in].", weight.shape());
  if (bias.defined() && bias.shape() != Shape(weight.size(0))) {
    fail<ShapeError>("the bias has shape {}, not [{}].", bias.shape(), weight.size(0));
  }
  weight_ = register_parameter("weight", weight);
  if (bias.defined()) bias_ = register_parameter("bias", bias);
}

void Linear::initialise(const Tensor& weight, bool with_bias) {
  with_default_values(weight);
  adopt(weight, with_bias ? default_bias(weight) : Tensor());
}

Tensor Linear::forward(const Tensor& input) { return linear(input, weight_, bias_); }

SparseLinear::SparseLinear(std::int64_t in_features, std::int64_t out_features,
                           const SparseLinearOptions& options) {
  const ErrorScope scope("SparseLinear");
  check_fraction("the sparsity", options.sparsity);
  initialise(
      sparse::random({out_features, in_features}, 1 - options.sparsity,
                     {options.layout, options.dtype, options.device, false, options.blocksize}),
      options.bias);
}

SparseLinear SparseLinear::from_weight(const Tensor& weight, const Tensor& bias) {
  const ErrorScope scope("SparseLinear");
  sparse_pattern(weight);
  SparseLinear layer;
  layer.adopt(weight, bias);
  return layer;
}

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
                     const EmbeddingOptions& options, const TensorOptions& table_options)
    : options_(options) {
  const ErrorScope scope("Embedding");
  const Tensor table =
      randn({num_embeddings, embedding_dim}, {table_options.dtype, table_options.device});
  if (options.padding_idx) table[*options.padding_idx].zero_();
  weight_ = register_parameter("weight", table);
}

Tensor Embedding::forward(const Tensor& input) { return embedding(input, weight_, options_); }

Tensor ReLU::forward(const Tensor& input) { return relu(input); }
Tensor GELU::forward(const Tensor& input) { return gelu(input); }
Tensor Tanh::forward(const Tensor& input) { return tanh(input); }
Tensor Sigmoid::forward(const Tensor& input) { return sigmoid(input); }
Tensor Flatten::forward(const Tensor& input) { return flatten(input, 1); }

Dropout::Dropout(double p) : p_(p) { check_fraction("Dropout: p", p); }

Tensor Dropout::forward(const Tensor& input) { return dropout(input, p_, is_training()); }

LayerNorm::LayerNorm(const Shape& normalized_shape, double eps, const TensorOptions& options)
    : weight_(register_parameter("weight", ones(normalized_shape, options))),
      bias_(register_parameter("bias", zeros(normalized_shape, options))),
      eps_(eps) {}

Tensor LayerNorm::forward(const Tensor& input) {
  return layer_norm(input, weight_.shape(), {weight_, bias_, eps_});
}

Sequential::Sequential(std::initializer_list<AnyModule> modules) {
  for (const AnyModule& module : modules) append(module);
}

Tensor Sequential::forward(const Tensor& input) {
  const PerRankRandomGuard per_rank;
  Tensor x = input;
  for (const auto& child : named_children()) x = child.second->forward(x);
  return x;
}

void Sequential::append(const AnyModule& module) {
  register_module(std::to_string(size()), module.module);
}

Module& Sequential::operator[](std::size_t position) const {
  if (position >= size()) {
    fail<IndexError>("Sequential: position {} is out of range for {} modules.", position, size());
  }
  return *named_children()[position].second;
}

}  // namespace sievegrad::nn
