#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/attention.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/attention.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/conversions.h>

#include <cmath>

#include "tiled_attention.h"

namespace sievegrad {
namespace {

using namespace detail;

/// [batch..., queries, keys]
Shape scores_shape(const Tensor& query, const Tensor& key, const Tensor& value, bool shares_heads) {
  for (const Tensor& x : {query, key, value}) {
    check_floating(x);
    require_strided_layout(x);
    check_same_dtype(query, x);
  }
  if (std::min({query.dim(), key.dim(), value.dim()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail<ShapeError>(
        "takes [..., queries, width], [..., keys, width] and [..., keys, value width], but "
        "received {}, {} and {}.",
        query.shape(), key.shape(), value.shape());
  }
  Shape batch = batch_of(query.shape());
  for (const Tensor& x : {key, value}) {
    Shape own = batch_of(x.shape());
    if (shares_heads) {
      if (own.empty() || query.dim() < 3 ||
          (own.back() != query.size(-3) && (own.back() == 0 || query.size(-3) % own.back() != 0))) {
        fail<ShapeError>(
            "with enable_gqa, the heads of keys and values, in dimension -3, must divide those of "
            "the queries, but the shapes are {}, {} and {}.",
            query.shape(), key.shape(), value.shape());
      }
      own.back() = query.size(-3);
    }
    batch = broadcast_shapes(batch, own);
  }
  return joined(batch, {query.size(-2), key.size(-2)});
}

void check_masks(const AttentionOptions& options, const Shape& scores) {
  for (const Tensor& x : {options.attn_mask, options.bias}) {
    if (x.defined() && !broadcasts_to(x.shape(), scores)) {
      fail<ShapeError>("a mask or bias of shape {} does not broadcast to the scores, {}.",
                       x.shape(), scores);
    }
  }
  if (options.is_causal && options.attn_mask.defined()) {
    fail<ValueError>("takes is_causal or a mask. For both, pass mask & causal_mask(length).");
  }
}

/// Whether a mask or a bias does nothing but exclude the keys after each query.
bool is_causal_mask(const Tensor& mask, const Shape& scores) {
  if (!mask.defined() || mask.is_sparse() || mask.is_masked() || mask.dim() < 2) return false;
  const Shape matrix = part_of(scores, scores.size() - 2, scores.size());
  const Array given = without_repeats(values_of(mask));
  const bool is_bias = is_floating_point(given.dtype());
  if (!has_values(given) || given.shape() != padded(matrix, given.rank()) ||
      is_differentiated(values_of(mask)) || (!is_bias && given.dtype() != boolean)) {
    return false;
  }
  Array causal =
      prim::compare(CompareOp::LessEqual, compute::iota(matrix[1], given.device()),
                    compute::reshape(compute::iota(matrix[0], given.device()), {matrix[0], 1}));
  if (is_bias) causal = prim::where(causal, 0, -HUGE_VAL, given.dtype());
  return first_true(prim::compare(CompareOp::NotEqual, given, causal)) < 0;
}

/// With `is_causal` in place of a mask that spells it out, as PyTorch's modules must be given.
AttentionOptions with_causal_found(AttentionOptions options, const Shape& scores) {
  if (is_causal_mask(options.attn_mask, scores)) {
    options.attn_mask = {};
    options.is_causal = true;
  }
  if (!options.attn_mask.defined() && options.bias.defined() &&
      is_floating_point(options.bias.dtype()) && is_causal_mask(options.bias, scores)) {
    options.bias = {};
    options.is_causal = true;
  }
  return options;
}

/// The options as one bool mask, which may be undefined, and what is added to the scores.
struct Scoring {
  Scoring(const AttentionOptions& options, const Shape& scores, Device device)
      : mask(options.attn_mask) {
    if (options.is_causal) {
      mask = attention::causal_mask(scores[scores.size() - 2], scores.back(), device);
    } else if (mask.defined() && mask.dtype() != boolean) {
      if (mask.is_sparse() || !is_floating_point(mask.dtype())) {
        fail<DTypeError>(
            "the {} mask is {}, not bool. Compare it with a value, and pass numbers as the bias.",
            mask.layout(), mask.dtype());
      }
      biases.push_back(mask.get_data());
      mask = mask != -HUGE_VAL;
    }
    if (options.bias.defined()) {
      check_floating(options.bias);
      biases.push_back(options.bias);
      const Array excludes = compute::compare(CompareOp::Equal, values_of(options.bias), -HUGE_VAL);
      if (!mask.defined() && first_true(excludes) >= 0)
        mask = wrap(compute::full({}, true, boolean, device));
    }
  }

  /// Excludes the scores where `flags`, which may be undefined, are false.
  void restrict_to(const Array& flags) {
    if (!flags.defined()) return;
    mask = mask.defined() ? logical_and(zero_filled(mask), wrap(flags)) : wrap(flags);
  }

  Tensor mask;
  std::vector<Tensor> biases;
};

/// The entries that are attended to, and their biases.
std::pair<Pattern, Array> allowed_entries(const Scoring& scoring, const Shape& scores,
                                          DType dtype) {
  Shape shape =
      broadcast_shapes(scoring.mask.shape(), part_of(scores, scores.size() - 2, scores.size()));
  for (const Tensor& bias : scoring.biases) shape = broadcast_shapes(shape, bias.shape());
  Tensor mask = expand(zero_filled(scoring.mask), shape);
  if (!mask.is_sparse()) {
    const Pattern pattern =
        pattern_from_keys(compute::nonzero(values_of(mask)), {sparse_csr, shape});
    mask = wrap(compute::full(pattern.stored(), true, boolean, pattern.device()), pattern);
  }
  Array flags = values_of(mask);
  Array bias;
  for (const Tensor& term : scoring.biases) {
    const Array values = prim::cast(values_on(pattern_of(mask), term), dtype);
    bias = bias.defined() ? bias + values : values;
  }
  if (bias.defined()) flags = both(flags, compute::compare(CompareOp::NotEqual, bias, -HUGE_VAL));
  const Selection selection = select_entries(pattern_of(mask), flags);
  return {selection.pattern, bias.defined() ? selection.pick(bias) : bias};
}

/// The items along which the mask varies make one block-diagonal matrix, which the others share.
Array attend_in_batches(const Pattern& allowed, const Shape& scores, std::array<Array, 3> operands,
                        const Array& bias, double scale, double dropout) {
  const Shape batch = batch_of(scores);
  const Shape varying = padded(batch_of(allowed.shape()), batch.size());
  Dims order = dims_below(scores.size());
  const Int shared = std::stable_partition(order.begin(), order.end() - 2,
                                           [&](Int dim) { return varying[dim] == 1; }) -
                     order.begin();
  const auto arranged = [&](const Shape& matrix) { return permuted(joined(batch, matrix), order); };
  const Shape result = arranged({scores[batch.size()], operands[2].shape().back()});
  for (Array& x : operands) {
    const Shape matrix = part_of(x.shape(), x.rank() - 2, x.rank());
    const Shape sizes = arranged(matrix);
    x = prim::reshape(
        prim::permute(prim::expand(x, joined(batch, matrix)), order),
        {product(sizes, 0, shared), product(sizes, shared, sizes.size() - 1), matrix[1]});
  }
  const Pattern matrix = matrix_plan(allowed, batch_of(allowed.shape())).matrix;
  const Array y = attend(matrix, operands[0], operands[1], operands[2], bias, scale, dropout);
  return prim::permute(prim::reshape(y, result), inverse_permutation(order));
}

/// With a copy of each head of `x` for each of the `heads` that share it.
Tensor with_heads_repeated(const Tensor& x, Int heads) {
  return x.size(-3) == heads || x.size(-3) == 1 ? x : repeat_interleave(x, heads / x.size(-3), -3);
}

/// Attention over a list of the allowed entries, or without a mask over all the scores at once.
Array attend_by_entries(const Tensor& query, const Tensor& key, const Tensor& value,
                        const AttentionOptions& options, const Shape& scores, double scale) {
  Scoring scoring(options, scores, query.device());
  if (const Array keys = both(present_steps(key), present_steps(value)); keys.defined()) {
    scoring.restrict_to(keys.transposed());
  }
  scoring.restrict_to(present_steps(query));
  const std::array operands{filled(query), filled(key), filled(value)};
  const DType wide = accumulation_dtype(query.dtype());
  if (scoring.mask.defined() && checked_numel(batch_of(scores)) > 0) {
    const auto [allowed, added] = allowed_entries(scoring, scores, wide);
    return attend_in_batches(allowed, scores, operands, added, scale, options.dropout_p);
  }
  // Halves would be rounded between the steps.
  const auto widened = [&](std::size_t i) { return wrap(prim::widen(operands[i])); };
  Tensor all = expand(matmul(widened(0), transpose(widened(1), -2, -1)) * scale, scores);
  for (const Tensor& term : scoring.biases) all = all + wrap(values_on({}, term)).to(wide);
  return values_of(
      matmul(dropout(softmax(all, -1), options.dropout_p), widened(2)).to(query.dtype()));
}

/// Each score that the mask allows costs a dot product with a key, and its share of the values.
ProductWork attention_cost(const FinishedCall& call) {
  constexpr std::size_t is_causal = 5;
  Shape scores = call.result.shape();
  scores.back() = call[1].size(-2);
  ProductWork work{
      static_cast<double>(checked_numel(scores)) * (call[0].size(-1) + call[2].size(-1)), {}};
  if (std::get<Scalar>(call.arguments[is_causal]).to<bool>()) {
    work.factors = {attention::causal_mask(call[0].size(-2), scores.back(), call.result.device())};
  } else if (call[3].defined()) {
    work.factors = {call[3]};
  }
  return work;
}

}  // namespace

constexpr const char* scaled_dot_product_attention_doc =
    R"doc(softmax(scale * query @ key.T + bias) @ value, over the pairs that the mask allows.

Args:
    query: [batch..., queries, width]. An absent query gives an absent row.
    key: [batch..., keys, width]. Absent keys are excluded.
    value: [batch..., keys, value width]. Absent values are excluded.
    attn_mask: A bool tensor in any layout, masked or not, which broadcasts over batches and
        heads. False, unstored and absent all mean excluded. A strided floating mask is
        added to the scores, as in PyTorch.
    dropout_p: The probability of dropping each weight.
    is_causal: Use it in place of a mask, so that query i sees the keys up to i.
    scale: The default is 1 / sqrt(width).
    bias: A plain tensor in any layout, which is added to the scores and is differentiable.
        Minus infinity excludes a pair. Unstored entries add zero, so it takes a mask to
        make attention sparse.
    enable_gqa: Lets keys and values have fewer heads. Consecutive heads of the queries then
        share one.

Returns:
    [batch..., queries, value width]. A query that sees nothing gives zeros, and gets a
    gradient of zero. Excluded keys and values are never read.

Note:
    Attention runs on tiles, in memory that is linear in the length, in these cases:

    - There is no mask, or just that of masked inputs.
    - `is_causal` is set, or a strided mask says the same.
    - A strided bool mask is the same for all queries.
    - The mask is made of blocks. On the CPU they must be at least 8 high, and on a GPU
      their sides must be multiples of 16.

    With any other mask, or with a bias, the allowed pairs are listed. On the CPU that takes
    17 bytes a pair, however many heads share the mask. Dropout adds a byte for each pair of
    each head, and a trained bias adds four. Build such a mask once and reuse it, since a
    strided one is converted on every call. With a bias and no mask, the scores are dense.
    For second derivatives, every weight is kept.

Example:
    >>> q = k = sg.zeros(2, 1)
    >>> mask = sg.nn.attention.causal_mask(2)
    >>> values = sg.tensor([[2.0], [4.0]])
    >>> sg.nn.functional.scaled_dot_product_attention(q, k, values, mask).tolist()
    [[2.0], [3.0]])doc";
const Operation scaled_dot_product_attention_op(
    scaled_dot_product_attention,
    "scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, "
    "is_causal=False, *, scale=None, bias=None, enable_gqa=False)",
    scaled_dot_product_attention_doc, Precision::Lowered, attention_cost, in::Functional);
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return scaled_dot_product_attention_op.call(query, key, value, options, [&] {
    const Shape scores = scores_shape(query, key, value, options.enable_gqa);
    check_masks(options, scores);
    check_setting("dropout_p", options.dropout_p, 0, 1);
    AttentionOptions own = with_causal_found(options, scores);
    const double scale = options.scale.value_or(1 / std::sqrt(std::max<Int>(query.size(-1), 1)));
    if (Tensor y = attention_on_tiles(query, key, value, own, scores, scale); y.defined()) return y;
    if (std::exchange(own.enable_gqa, false)) {
      const Int heads = query.size(-3);
      return scaled_dot_product_attention(query, with_heads_repeated(key, heads),
                                          with_heads_repeated(value, heads), own);
    }
    const Array y = attend_by_entries(query, key, value, own, scores, scale);
    return wrap(y, {}, query.is_masked() ? present_steps(query).broadcast(y.shape()) : Array());
  });
}

}  // namespace sievegrad
