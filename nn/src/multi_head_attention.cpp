#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/nn/transformer.h>
#include <sievegrad/ops/attention.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>

#include <cmath>

namespace sievegrad::nn {

using namespace detail;

namespace {

/// The weight of each input, or undefined ones where the three are joined.
using WeightOfEach = std::array<Tensor, 3>;

/// Queries, keys and values, as the inputs lie.
std::array<Tensor, 3> projected(const std::array<Tensor, 3>& inputs,
                                const MultiheadParameters& parameters, const WeightOfEach& own) {
  const Tensor& weight = parameters.in_proj_weight;
  const Tensor& bias = parameters.in_proj_bias;
  const Int width = inputs[0].size(-1);
  const bool is_self = inputs[0].is_same(inputs[1]) && inputs[0].is_same(inputs[2]);
  std::array<Tensor, 3> parts;
  Tensor all;
  for (Int i = 0; i < 3; ++i) {
    // A slice of a sparse weight would be a new pattern at every call, without plans or recorders.
    if (weight.defined() && (is_self || weight.is_sparse())) {
      if (i == 0 || !inputs[i].is_same(inputs[i - 1])) all = linear(inputs[i], weight, bias);
      parts[i] = narrow(all, -1, i * width, width);
    } else {
      parts[i] = linear(inputs[i], weight.defined() ? narrow(weight, 0, i * width, width) : own[i],
                        bias.defined() ? narrow(bias, 0, i * width, width) : bias);
    }
  }
  return parts;
}

/// Refuses what is not one of PyTorch's masks. Sparse and masked ones list the keys that are seen,
/// so taking them here would turn a mask's meaning round when its layout changes.
void check_excluding_mask(std::string_view name, const Tensor& mask) {
  if (mask.is_sparse() || mask.is_masked()) {
    fail<LayoutError>(
        "{} must be a plain strided tensor, in which true excludes a key, but is {}{}. Pass the "
        "keys that are seen as attend=, in any layout.",
        name, mask.is_masked() ? "masked and " : "", mask.layout());
  }
  if (mask.dtype() != boolean && !is_floating_point(mask.dtype())) {
    fail<DTypeError>("{} is {}, not bool or floating. Compare it with a value.", name,
                     mask.dtype());
  }
}

/// A mask over queries and keys, in a shape that broadcasts to the scores.
Tensor fitted_to_scores(std::string_view name, const Tensor& mask, const Shape& scores) {
  if (mask.dim() < 2 || mask.size(-2) != scores[2] || mask.size(-1) != scores[3] ||
      (mask.dim() == 3 && mask.size(0) != scores[0] * scores[1])) {
    fail<ShapeError>("{} has shape {}, which does not suit the scores, {}.", name, mask.shape(),
                     scores);
  }
  return mask.dim() == 3 ? reshape(mask, scores) : mask;
}

/// The masks as one that is true where a key is seen, and a bias. `padding` is undefined, or
/// is added to the `scores`, which have four dimensions.
AttentionOptions combined(const AttentionMasks& masks, const Tensor& padding, const Shape& scores) {
  AttentionOptions options;
  const auto restrict_to = [&](const Tensor& seen) {
    options.attn_mask = options.attn_mask.defined() ? logical_and(options.attn_mask, seen) : seen;
  };
  const auto add = [&](const Tensor& mask) {
    if (mask.dtype() == boolean) return restrict_to(logical_not(mask));
    options.bias = options.bias.defined() ? options.bias + mask : mask;
  };
  if (const Tensor& seen = masks.attend; seen.defined()) {
    if (seen.dtype() != boolean) {
      fail<DTypeError>("attend is {}, not bool. Compare it with a value.", seen.dtype());
    }
    restrict_to(fitted_to_scores("attend", seen.get_data(), scores));
  }
  if (masks.attn_mask.defined()) {
    check_excluding_mask("attn_mask (or src_mask)", masks.attn_mask);
    add(fitted_to_scores("attn_mask", masks.attn_mask, scores));
  }
  if (masks.is_causal && options.attn_mask.defined()) {
    options.attn_mask = tril(options.attn_mask);
  } else {
    options.is_causal = masks.is_causal;
  }
  if (padding.defined()) add(padding);
  return options;
}

/// `key_padding_mask` as [batch, 1, 1, keys].
Tensor checked_padding(const Tensor& padding, const Shape& scores) {
  check_excluding_mask("key_padding_mask", padding);
  if (padding.dim() == 0 || padding.numel() != scores[0] * scores[3] ||
      padding.size(-1) != scores[3]) {
    fail<ShapeError>("key_padding_mask has shape {}, not [{}, {}].", padding.shape(), scores[0],
                     scores[3]);
  }
  return reshape(padding, {scores[0], 1, 1, scores[3]});
}

/// Where both the query and the key are present, for all heads. Undefined if both are plain.
Array present_scores(const Tensor& q, const Tensor& k) {
  return both(q.is_masked() ? any_along(mask_of(q), {1, 3}) : Array(),
              k.is_masked() ? any_along(mask_of(k), {1, 3}).transposed() : Array());
}

Tensor attention_weights(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  const double scale = 1 / std::sqrt(std::max<Int>(q.size(-1), 1));
  const Tensor mask = options.is_causal ? attention::causal_mask(q.size(2), k.size(2), q.device())
                                        : options.attn_mask;
  const Tensor queries = q.get_data();
  const Tensor keys = transpose(k.get_data(), -2, -1);
  Tensor scores;
  if (mask.defined() && mask.is_sparse()) {
    const Tensor pattern = mask.to_sparse(sparse_coo, {.dense_dim = 0}).to(q.dtype());
    scores = sparse::sampled_addmm(pattern, queries, keys, {.beta = 0, .alpha = scale});
  } else {
    scores = matmul(queries, keys) * scale;
  }
  if (mask.defined()) scores = masked::as_masked_tensor(scores, mask);
  if (const Array present = present_scores(q, k); present.defined()) {
    scores = masked::as_masked_tensor(scores, wrap(present));
  }
  if (options.bias.defined()) {
    scores =
        scores + masked::as_masked_tensor(options.bias, options.bias != -HUGE_VAL).to(q.dtype());
  }
  return softmax(scores, -1).get_data();
}

void check_shapes(const std::array<Tensor, 3>& inputs, const MultiheadParameters& parameters,
                  const WeightOfEach& own, const MultiheadCall& call) {
  const auto& [query, key, value] = inputs;
  const Tensor& joint = parameters.in_proj_weight;
  if (std::ranges::count_if(own, &Tensor::defined) != (joint.defined() ? 0 : 3)) {
    fail<ValueError>("takes either in_proj_weight, or a weight for each of the three inputs.");
  }
  const Int width = query.dim() == 0 ? 0 : query.size(-1);
  const Int batch_dim = call.batch_first ? 0 : 1;
  const auto positions = [](const Tensor& x) { return part_of(x.shape(), 0, x.dim() - 1); };
  const auto suits_weight = [&](Int i) {
    return joint.defined() ? inputs[i].size(-1) == width && joint.shape() == Shape{3 * width, width}
                           : own[i].shape() == Shape{width, inputs[i].size(-1)};
  };
  if ((query.dim() != 2 && query.dim() != 3) || key.dim() != query.dim() ||
      value.dim() != query.dim() || positions(key) != positions(value) || !suits_weight(0) ||
      !suits_weight(1) || !suits_weight(2) ||
      (query.dim() == 3 && query.size(batch_dim) != key.size(batch_dim))) {
    std::string weights = to_string((joint.defined() ? joint : own[0]).shape());
    if (!joint.defined())
      weights += ", " + to_string(own[1].shape()) + " and " + to_string(own[2].shape());
    fail<ShapeError>("takes {} for {}, but received {}, {} and {} for {}.",
                     call.batch_first ? "[batch, length, width]" : "[length, batch, width]",
                     joint.defined() ? "a weight of [3 x width, width]"
                                     : "weights of [the query's width, width]",
                     query.shape(), key.shape(), value.shape(), weights);
  }
  if (const Tensor& bias = parameters.in_proj_bias; bias.defined() && bias.shape() != 3 * width) {
    fail<ShapeError>("in_proj_bias has shape {}, not [{}].", bias.shape(), 3 * width);
  }
  if (call.num_heads < 1 || width % call.num_heads != 0) {
    fail<ValueError>("{} heads do not divide a width of {}.", call.num_heads, width);
  }
}

}  // namespace

constexpr const char* multi_head_attention_doc =
    R"doc(Projects the inputs, attends with each head, and projects the joined results.

This is `nn.MultiheadAttention` as a function. A key must pass every mask that is given.

Args:
    query: [queries, batch, width]. The batch may be left out of all three inputs. An absent
        query gives an absent row.
    key: [keys, batch, width]. Absent keys are excluded.
    value: [keys, batch, width].
    in_proj_weight: The three input projections, [3 * width, width], in any layout. Pass
        None to give them separately.
    in_proj_bias: Their biases, [3 * width], or None.
    out_proj_weight: The output projection, [width, width], in any layout.
    out_proj_bias: Its bias, or None.
    num_heads: The number of heads, which must divide the width.
    dropout_p: The probability of dropping each attention weight.
    batch_first: The inputs and the output are [batch, length, width].
    need_weights: Also returns the attention weights.
    average_attn_weights: Averages those weights over the heads.
    attn_mask: A strided mask of [queries, keys], [batch * heads, queries, keys] or [batch,
        heads, queries, keys]. As in PyTorch, true excludes a key, and floating values are
        added to the scores.
    key_padding_mask: [batch, keys], with true or minus infinity at the keys to leave out.
    is_causal: Query i sees only the keys up to i.
    attend: A bool mask in any layout, shaped as `attn_mask`, but true where a key is seen.
        Pass the sparse masks of `nn.attention` here.
    q_proj_weight: The query's own projection, [width, width], if `in_proj_weight` is None.
    k_proj_weight: The key's own projection, [width, the key's width].
    v_proj_weight: The value's own projection, [width, the value's width].

Returns:
    (output, weights). A query that sees nothing gives the output's bias. The weights are
    None unless `need_weights` is set. They are taken before dropout, and are COO under a
    sparse `attend`.

Example:
    >>> x, mask = sg.randn(6, 4), sg.nn.attention.sliding_window_mask(6, 2)
    >>> output, weights = sg.nn.functional.multi_head_attention(
    ...     x, x, x, sg.randn(12, 4), None, sg.randn(4, 4), None,
    ...     num_heads=2, need_weights=True, attend=mask,
    ... )
    >>> output.shape, weights.nnz
    ((6, 4), 16))doc";
const Operation multi_head_attention_op(
    multi_head_attention,
    "multi_head_attention(query, key, value, in_proj_weight?, in_proj_bias?, out_proj_weight, "
    "out_proj_bias?, num_heads=1, dropout_p=0.0, batch_first=False, need_weights=False, "
    "average_attn_weights=True, attn_mask=None, key_padding_mask=None, is_causal=False, "
    "attend=None, q_proj_weight=None, k_proj_weight=None, v_proj_weight=None)",
    multi_head_attention_doc,
    [](ShapeQuery& query) { return query.result == 0 ? known(query.shape()) : Prediction(); },
    Precision::Lowered, in::Functional);
MultiheadResult multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const MultiheadParameters& parameters,
                                     const MultiheadCall& call, const AttentionMasks& masks,
                                     const SeparateProjections& separate) {
  return multi_head_attention_op.call(
      query, key, value, parameters, call, masks, separate, [&]() -> MultiheadResult {
        const WeightOfEach own{separate.q_proj_weight, separate.k_proj_weight,
                               separate.v_proj_weight};
        check_shapes({query, key, value}, parameters, own, call);
        const bool has_batch = query.dim() == 3;
        const bool batch_first = call.batch_first || !has_batch;
        std::array<Tensor, 3> heads = projected({query, key, value}, parameters, own);
        for (Tensor& x : heads) {
          x = reshape(x, {has_batch ? x.size(0) : 1, x.size(-2), call.num_heads,
                          x.size(-1) / call.num_heads});
          x = permute(x, batch_first ? Dims{0, 2, 1, 3} : Dims{1, 2, 0, 3});
        }
        auto& [q, k, v] = heads;
        const Array present = call.need_weights ? present_scores(q, k) : Array();
        const Shape scores{q.size(0), q.size(1), q.size(2), k.size(2)};
        Tensor padding = masks.key_padding_mask;
        if (padding.defined()) padding = checked_padding(padding, scores);
        // Absent keys go with any other mask, and are never listed for each query.
        if (padding.defined() && padding.dtype() == boolean) {
          k = masked::as_masked_tensor(k, logical_not(transpose(std::exchange(padding, {}), 2, 3)));
        }
        AttentionOptions options = combined(masks, padding, scores);
        options.dropout_p = call.dropout_p;
        const Tensor attended = permute(scaled_dot_product_attention(q, k, v, options),
                                        batch_first ? Dims{0, 2, 1, 3} : Dims{2, 0, 1, 3});
        const Tensor output = linear(reshape(attended, query.shape()), parameters.out_proj_weight,
                                     parameters.out_proj_bias);
        if (!call.need_weights) return {output, {}};
        Tensor weights = attention_weights(q, k, options);
        if (call.average_attn_weights) weights = mean(weights, 1);
        if (present.defined() && !weights.is_sparse()) {
          weights = masked::as_masked_tensor(
              weights, call.average_attn_weights ? squeeze(wrap(present), 1) : wrap(present));
        }
        return {output, has_batch ? weights : squeeze(weights, 0)};
      });
}

}  // namespace sievegrad::nn
