#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/layers.h>
#include <sievegrad/ops/matmul.h>

#include "parametrized.h"

namespace sievegrad::nn {

using namespace detail;

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  register_parameters(linear_parameters(in_features, out_features,
                                        {options.bias, {}, options.dtype, options.device}));
  reset_parameters();
}

Linear Linear::from_weight(const Tensor& weight, const Tensor& bias) {
  check_linear(weight, bias, false);
  Linear layer;
  layer.register_parameters({{"weight", weight}, {"bias", bias}});
  return layer;
}

void Linear::reset_parameters() {
  check_resettable(*this);
  reset_affine(weight(), bias());
}

Tensor Linear::forward(const Tensor& input) { return linear(input, weight(), bias()); }

SparseLinear::SparseLinear(std::int64_t in_features, std::int64_t out_features,
                           const SparseLinearOptions& options) {
  register_parameters(linear_parameters(in_features, out_features,
                                        {options.bias, options.sparsity, options.dtype,
                                         options.device, options.layout, options.blocksize}));
  reset_parameters();
}

SparseLinear SparseLinear::from_weight(const Tensor& weight, const Tensor& bias) {
  check_linear(weight, bias, true);
  SparseLinear layer;
  layer.register_parameters({{"weight", weight}, {"bias", bias}});
  return layer;
}

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
                     const EmbeddingOptions& options, const TensorOptions& table_options)
    : options_(options) {
  register_parameters(
      embedding_parameters(num_embeddings, embedding_dim, options.padding_idx, table_options));
}

Embedding Embedding::from_pretrained(const Tensor& embeddings, bool freeze,
                                     const EmbeddingOptions& options) {
  check_table(embeddings, options.padding_idx);
  Embedding layer;
  layer.options_ = options;
  layer.register_parameters({{"weight", embeddings.detach()}});
  layer.weight().requires_grad_(!freeze);
  return layer;
}

EmbeddingBag::EmbeddingBag(std::int64_t num_embeddings, std::int64_t embedding_dim,
                           const EmbeddingBagOptions& options, const TensorOptions& table_options)
    : options_(options) {
  register_parameters(
      embedding_parameters(num_embeddings, embedding_dim, options.padding_idx, table_options));
}

EmbeddingBag EmbeddingBag::from_pretrained(const Tensor& embeddings, bool freeze,
                                           const EmbeddingBagOptions& options) {
  check_table(embeddings, options.padding_idx);
  EmbeddingBag layer;
  layer.options_ = options;
  layer.register_parameters({{"weight", embeddings.detach()}});
  layer.weight().requires_grad_(!freeze);
  return layer;
}

Tensor EmbeddingBag::forward(const Tensor& input, const Tensor& offsets,
                             const Tensor& per_sample_weights) {
  EmbeddingBagOptions options = options_;
  if (per_sample_weights.defined()) options.per_sample_weights = per_sample_weights;
  return embedding_bag(input, weight(), offsets, options);
}

Tensor EmbeddingBag::operator()(const Tensor& input, const Tensor& offsets,
                                const Tensor& per_sample_weights) {
  return call_with_hooks({input, offsets, per_sample_weights}, [&](const Tensors& in) {
    return Tensors{forward(in[0], in[1], in[2])};
  })[0];
}

Dropout::Dropout(double p) : p_(p) { check_dropout(p); }

LayerNorm::LayerNorm(const Shape& normalized_shape, double eps, const NormLayerOptions& options)
    : normalized_shape_(normalized_shape), eps_(eps) {
  register_parameters(norm_parameters(normalized_shape, options.elementwise_affine,
                                      options.elementwise_affine && options.bias,
                                      {options.dtype, options.device}));
}

Tensor LayerNorm::forward(const Tensor& input) {
  return layer_norm(input, normalized_shape_, {weight(), bias(), eps_});
}

GroupNorm::GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const Options& options)
    : num_groups_(num_groups), eps_(options.eps) {
  check_groups(num_groups, num_channels);
  register_parameters(norm_parameters(num_channels, options.affine, options.affine,
                                      {options.dtype, options.device}));
}

RMSNorm::RMSNorm(const Shape& normalized_shape, std::optional<double> eps, const Options& options)
    : normalized_shape_(normalized_shape), eps_(eps) {
  register_parameters(norm_parameters(normalized_shape, options.elementwise_affine, false,
                                      {options.dtype, options.device}));
}

Tensor RMSNorm::forward(const Tensor& input) {
  return rms_norm(input, normalized_shape_, {weight(), eps_});
}

}  // namespace sievegrad::nn
