#pragma once

// Multi-head attention and the Transformer encoder, with dense or sparse projections and masks.

#include <sievegrad/nn/layers.h>
#include <sievegrad/ops/dtypes.h>

#pragma GCC visibility push(default)
namespace sievegrad::nn {

/// Which keys each query sees. A key must pass all that are given.
struct AttentionMasks {
  /// [queries, keys], [batch x heads, queries, keys] or [batch, heads, queries, keys], plain and
  /// strided. As in PyTorch, true *excludes* a key, and floating values are added to the scores.
  Tensor attn_mask{};
  /// [batch, keys], true or -infinity for keys to leave out.
  Tensor key_padding_mask{};
  bool is_causal = false;
  /// Shaped as `attn_mask`, but bool in any layout, and true where a key is *seen*, as the masks of
  /// `attention::` are. What is false, unstored or absent is excluded.
  Tensor attend{};
};

/// The projections of `multi_head_attention`. The weights are [3 x width, width] and [width,
/// width], in any layout. The biases may be undefined.
struct MultiheadParameters {
  Tensor in_proj_weight;
  Tensor in_proj_bias;
  Tensor out_proj_weight;
  Tensor out_proj_bias;
};

/// These take the place of an undefined `in_proj_weight`, for keys or values of another width. Each
/// is [width, that of its input].
struct SeparateProjections {
  Tensor q_proj_weight{};
  Tensor k_proj_weight{};
  Tensor v_proj_weight{};
};

/// The options of `multi_head_attention`.
struct MultiheadCall {
  std::int64_t num_heads = 1;
  double dropout_p = 0;
  /// Inputs are [batch, length, width], and not [length, batch, width]. The batch may be left out.
  bool batch_first = false;
  bool need_weights = false;
  bool average_attn_weights = true;
};

/// The result of `multi_head_attention`.
struct MultiheadResult {
  Tensor output;
  /// If asked for: [batch, heads, queries, keys] before dropout, or its mean over the heads. COO
  /// under a sparse `attend`, and else absent where a query or a key is.
  Tensor weights;
};

/// Projects the inputs, attends with each head apart, and projects the joined results. A query that
/// sees nothing gives the output's bias. Absent keys are excluded, and an absent query gives an
/// absent row.
MultiheadResult multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const MultiheadParameters& parameters,
                                     const MultiheadCall& call, const AttentionMasks& masks = {},
                                     const SeparateProjections& separate = {});

/// The options of `MultiheadAttention`.
struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool batch_first = false;
  /// The sparsity of both projections, which are then CSR. If unset, they are strided.
  std::optional<double> sparsity{};
  DType dtype = get_default_dtype();
  Device device{};
  /// The widths of keys and values. Unset: that of the queries.
  std::optional<std::int64_t> kdim{};
  std::optional<std::int64_t> vdim{};
};

/// `multi_head_attention` with projections of its own.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  /// Self-attention without a mask.
  Tensor forward(const Tensor& input) override { return forward(input, input, input); }
  /// Attention from `query` to `key` and `value`, under the masks.
  Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionMasks& masks = {}) {
    return run(query, key, value, masks, false, false).output;
  }
  using Module::operator();
  /// Hooks see the inputs {query, key, value}.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {});
  /// Also returns the attention weights. It runs the hooks, which see the outputs {output,
  /// weights}.
  MultiheadResult forward_with_weights(const Tensor& query, const Tensor& key, const Tensor& value,
                                       const AttentionMasks& masks = {},
                                       bool average_attn_weights = true);
  Tensors prunable_weights() const override;
  /// The parameters, as `multi_head_attention` takes them.
  MultiheadParameters projections() const;

 private:
  MultiheadResult run(const Tensor& query, const Tensor& key, const Tensor& value,
                      const AttentionMasks& masks, bool need_weights, bool average_attn_weights);

  SeparateProjections separate_projections() const;

  std::shared_ptr<Linear> out_proj_;
  MultiheadCall call_;
};

/// The options of `TransformerEncoderLayer`.
struct TransformerEncoderLayerOptions {
  std::int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  /// Unset: `relu`.
  std::function<Tensor(const Tensor&)> activation{};
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Normalise what enters each branch, and not each sum.
  bool norm_first = false;
  /// Whether the projections and the norms have biases.
  bool bias = true;
  /// The sparsity of all four projections, which are then CSR. If unset, they are strided.
  std::optional<double> sparsity{};
  DType dtype = get_default_dtype();
  Device device{};
};

/// Self-attention and then two linear layers, each as a residual branch with layer norm.
class TransformerEncoderLayer : public Module {
 public:
  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerEncoderLayerOptions& options = {});

  /// Encodes the input, under the masks if they are given.
  Tensor forward(const Tensor& input) override { return forward(input, {}); }
  Tensor forward(const Tensor& input, const AttentionMasks& masks);
  using Module::operator();
  /// Calls `forward`, with the hooks.
  Tensor operator()(const Tensor& input, const AttentionMasks& masks);

 private:
  friend class TransformerEncoder;
  /// A layer with these settings, and with copies of these parameters.
  TransformerEncoderLayer duplicate() const;

  std::int64_t d_model_, nhead_;
  TransformerEncoderLayerOptions options_;
  std::shared_ptr<MultiheadAttention> attention_;
  std::shared_ptr<Module> linear1_, linear2_, norm1_, norm2_, dropout_;
};

/// Copies of an encoder layer one after another, and then a `norm` if one is given. As in PyTorch,
/// the copies start with the same values.
class TransformerEncoder : public Module {
 public:
  TransformerEncoder(const TransformerEncoderLayer& encoder_layer, std::int64_t num_layers,
                     const std::optional<AnyModule>& norm = {});

  /// Encodes the input, under the masks if they are given.
  Tensor forward(const Tensor& input) override { return forward(input, {}); }
  Tensor forward(const Tensor& input, const AttentionMasks& masks);
  using Module::operator();
  /// Calls `forward`, with the hooks.
  Tensor operator()(const Tensor& input, const AttentionMasks& masks);

 private:
  std::vector<std::shared_ptr<TransformerEncoderLayer>> layers_;
  std::shared_ptr<Module> norm_;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
