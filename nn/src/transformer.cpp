#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/private_draws.h>
#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/transformer.h>

#include "parametrized.h"

namespace sievegrad::nn {

using namespace detail;

namespace {

std::shared_ptr<Linear> projection(std::int64_t in, std::int64_t out, const auto& options) {
  if (!options.sparsity) {
    return std::make_shared<Linear>(in, out,
                                    LinearOptions{options.bias, options.dtype, options.device});
  }
  return std::make_shared<SparseLinear>(
      in, out,
      SparseLinearOptions{*options.sparsity, sparse_csr, options.bias, options.dtype,
                          options.device});
}

bool has_hooks_or_parametrizations(const Module& module) {
  return module.has_hooks() || utils::parametrize::is_parametrized(module) ||
         std::ranges::any_of(module.named_children(), [](const auto& child) {
           return has_hooks_or_parametrizations(*child.second);
         });
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : call_{num_heads, options.dropout, options.batch_first} {
  register_parameters(attention_parameters(
      embed_dim, num_heads, options.kdim.value_or(embed_dim), options.vdim.value_or(embed_dim),
      options.dropout, {options.bias, options.sparsity, options.dtype, options.device}));
  out_proj_ = register_module("out_proj", projection(embed_dim, embed_dim, options));
  reset_attention(MultiheadAttention::prunable_weights(), out_proj_->bias());
}

MultiheadParameters MultiheadAttention::projections() const {
  return {own_tensor("in_proj_weight"), own_tensor("in_proj_bias"), out_proj_->weight(),
          out_proj_->bias()};
}

SeparateProjections MultiheadAttention::separate_projections() const {
  return {own_tensor("q_proj_weight"), own_tensor("k_proj_weight"), own_tensor("v_proj_weight")};
}

Tensors MultiheadAttention::prunable_weights() const {
  if (const Tensor joint = own_tensor("in_proj_weight"); joint.defined()) return {joint};
  const auto [query, key, value] = separate_projections();
  return {query, key, value};
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) {
  return call_with_hooks({query, key, value}, [&](const Tensors& in) {
    return Tensors{forward(in[0], in[1], in[2], masks)};
  })[0];
}

MultiheadResult MultiheadAttention::forward_with_weights(const Tensor& query, const Tensor& key,
                                                         const Tensor& value,
                                                         const AttentionMasks& masks,
                                                         bool average_attn_weights) {
  const Tensors out = call_with_hooks({query, key, value}, [&](const Tensors& in) {
    const auto [output, weights] = run(in[0], in[1], in[2], masks, true, average_attn_weights);
    return Tensors{output, weights};
  });
  return {out[0], out[1]};
}

MultiheadResult MultiheadAttention::run(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const AttentionMasks& masks, bool need_weights,
                                        bool average_attn_weights) {
  const PerRankRandomGuard per_rank;
  const MultiheadCall call{call_.num_heads, is_training() ? call_.dropout_p : 0, call_.batch_first,
                           need_weights, average_attn_weights};
  return multi_head_attention(query, key, value, projections(), call, masks,
                              separate_projections());
}

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerEncoderLayerOptions& options)
    : d_model_(d_model), nhead_(nhead), options_(options) {
  const ErrorScope scope("TransformerEncoderLayer");
  if (!options_.activation) options_.activation = relu;
  attention_ = register_module(
      "self_attn", MultiheadAttention(d_model, nhead,
                                      {options.dropout, options.bias, options.batch_first,
                                       options.sparsity, options.dtype, options.device}));
  linear1_ = register_module("linear1", projection(d_model, options.dim_feedforward, options));
  linear2_ = register_module("linear2", projection(options.dim_feedforward, d_model, options));
  const NormLayerOptions norms{
      .dtype = options.dtype, .device = options.device, .bias = options.bias};
  norm1_ = register_module("norm1", LayerNorm(d_model, options.layer_norm_eps, norms));
  norm2_ = register_module("norm2", LayerNorm(d_model, options.layer_norm_eps, norms));
  dropout_ = register_module("dropout", Dropout(options.dropout));
}

Tensor TransformerEncoderLayer::forward(const Tensor& input, const AttentionMasks& masks) {
  const auto self_attention = [&](const Tensor& x) { return (*attention_)(x, x, x, masks); };
  return encoder_layer<Tensor>(
      input,
      {self_attention, std::ref(*linear1_), options_.activation, std::ref(*linear2_),
       std::ref(*norm1_), std::ref(*norm2_), std::ref(*dropout_)},
      options_.norm_first);
}

Tensor TransformerEncoderLayer::operator()(const Tensor& input, const AttentionMasks& masks) {
  return call_with_hooks({input},
                         [&](const Tensors& in) { return Tensors{forward(in[0], masks)}; })[0];
}

TransformerEncoderLayer TransformerEncoderLayer::duplicate() const {
  if (has_hooks_or_parametrizations(*this)) {
    fail<ValueError>(
        "TransformerEncoder: the layer has hooks or parametrizations, which its copies would lack. "
        "Register them on the encoder's own layers, from get_submodule.");
  }
  // The meta device allocates nothing, and each parameter then takes its original's type.
  TransformerEncoderLayerOptions options = options_;
  options.device = Device("meta");
  options.sparsity.reset();
  const PrivateDraws unseen;
  TransformerEncoderLayer copy(d_model_, nhead_, options);
  const NamedTensors originals = named_parameters();
  for (auto original = originals.begin(); const Tensor& parameter : copy.parameters()) {
    parameter.set_data(original->second.detach().clone());
    parameter.requires_grad_((original++)->second.requires_grad());
  }
  copy.train(is_training());
  return copy;
}

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& encoder_layer,
                                       std::int64_t num_layers,
                                       const std::optional<AnyModule>& norm) {
  if (num_layers < 0)
    fail<ValueError>("TransformerEncoder: num_layers is {}, but must be at least 0.", num_layers);
  ModuleList list;
  for (Int i = 0; i < num_layers; ++i) {
    list.append(
        layers_.emplace_back(std::make_shared<TransformerEncoderLayer>(encoder_layer.duplicate())));
  }
  register_module("layers", std::move(list));
  if (norm) norm_ = register_module("norm", norm->module);
}

Tensor TransformerEncoder::forward(const Tensor& input, const AttentionMasks& masks) {
  const PerRankRandomGuard per_rank;
  Tensor x = input;
  for (const auto& layer : layers_) x = (*layer)(x, masks);
  return norm_ ? (*norm_)(x) : x;
}

Tensor TransformerEncoder::operator()(const Tensor& input, const AttentionMasks& masks) {
  return call_with_hooks({input},
                         [&](const Tensors& in) { return Tensors{forward(in[0], masks)}; })[0];
}

}  // namespace sievegrad::nn
