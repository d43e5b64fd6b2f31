#include <sievegrad/nn/transformer.h>
#include <sievegrad/ops/elementwise.h>

#include "parameters.h"

namespace sievegrad::nn {

using namespace detail;

namespace {

Linear projection(std::int64_t in, std::int64_t out, bool bias, const auto& options) {
  const Tensor weight =
      with_default_values(new_weight({out, in}, options.sparsity, options.dtype, options.device));
  return Linear::from_weight(weight, bias ? default_bias(weight) : Tensor());
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : call_{num_heads, options.dropout, options.batch_first} {
  const ErrorScope scope("MultiheadAttention");
  check_fraction("dropout", options.dropout);
  if (num_heads < 1 || embed_dim % num_heads != 0) {
    fail<ValueError>("{} heads do not divide a width of {}.", num_heads, embed_dim);
  }
  const Linear out = projection(embed_dim, embed_dim, options.bias, options);
  const Tensor weight =
      new_weight({3 * embed_dim, embed_dim}, options.sparsity, options.dtype, options.device);
  projections_ = {register_parameter("in_proj_weight", init::xavier_uniform_(weight)),
                  {},
                  out.weight(),
                  out.bias()};
  if (options.bias) {
    projections_.in_proj_bias =
        register_parameter("in_proj_bias", zeros(3 * embed_dim, {options.dtype, options.device}));
    init::zeros_(out.bias());
  }
  register_module("out_proj", out);
}

Tensor MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const AttentionMasks& masks) {
  MultiheadCall call = call_;
  if (!is_training()) call.dropout_p = 0;
  return multi_head_attention(query, key, value, projections_, call, masks).output;
}

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerEncoderLayerOptions& options)
    : options_(options) {
  const ErrorScope scope("TransformerEncoderLayer");
  if (!options_.activation) options_.activation = relu;
  attention_ = register_module(
      "self_attn", MultiheadAttention(d_model, nhead,
                                      {options.dropout, true, options.batch_first, options.sparsity,
                                       options.dtype, options.device}));
  linear1_ =
      register_module("linear1", projection(d_model, options.dim_feedforward, true, options));
  linear2_ =
      register_module("linear2", projection(options.dim_feedforward, d_model, true, options));
  const TensorOptions norms{options.dtype, options.device};
  norm1_ = register_module("norm1", LayerNorm(d_model, options.layer_norm_eps, norms));
  norm2_ = register_module("norm2", LayerNorm(d_model, options.layer_norm_eps, norms));
}

Tensor TransformerEncoderLayer::forward(const Tensor& input, const AttentionMasks& masks) {
  const auto dropped = [&](const Tensor& x) { return dropout(x, options_.dropout, is_training()); };
  const auto residual = [&](const Tensor& x, Module& norm, const auto& branch) {
    return options_.norm_first ? x + dropped(branch(norm(x))) : norm(x + dropped(branch(x)));
  };
  const Tensor attended = residual(
      input, *norm1_, [&](const Tensor& x) { return attention_->forward(x, x, x, masks); });
  return residual(attended, *norm2_, [&](const Tensor& x) {
    return linear2_->forward(dropped(options_.activation(linear1_->forward(x))));
  });
}

}  // namespace sievegrad::nn
