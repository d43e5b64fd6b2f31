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
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/conversions.h>

#include <cmath>

namespace sievegrad {
namespace {

using namespace detail;

/// [batch..., queries, keys]
Shape scores_shape(const Tensor& query, const Tensor& key, const Tensor& value) {
  for (const Tensor& x : {query, key, value}) {
    require_floating_strided(x);
    check_same_dtype(query, x);
  }
  if (std::min({query.dim(), key.dim(), value.dim()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail<ShapeError>(
        "takes [..., queries, width], [..., keys, width] and [..., keys, value width], but "
        "received {}, {} and {}.",
        query.shape(), key.shape(), value.shape());
  }
  const Shape batch = broadcast_shapes(
      batch_of(query.shape()), broadcast_shapes(batch_of(key.shape()), batch_of(value.shape())));
  return joined(batch, {query.size(-2), key.size(-2)});
}

/// The options as one bool mask, which may be undefined, and what is added to the scores.
struct Scoring {
  Scoring(const AttentionOptions& options, const Shape& scores, Device device)
      : mask(options.attn_mask) {
    for (const Tensor& x : {mask, options.bias}) {
      if (x.defined() && !broadcasts_to(x.shape(), scores)) {
        fail<ShapeError>("a mask or bias of shape {} does not broadcast to the scores, {}.",
                         x.shape(), scores);
      }
    }
    if (options.is_causal) {
      if (mask.defined()) {
        fail<ValueError>("takes is_causal or a mask. For both, pass mask & causal_mask(length).");
      }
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

/// Attention that lists no entries and holds no weights. Undefined if the device has no such
/// kernels, or if the mask is other than causal or one matrix of blocks.
Array on_tiles(const std::array<Array, 3>& operands, const AttentionOptions& options,
               const Shape& scores, double scale) {
  const auto& [q, k, v] = operands;
  const Tensor& mask = options.attn_mask;
  const Shape matrix = part_of(scores, scores.size() - 2, scores.size());
  AttentionFormat format{q.dtype(), std::max(matrix[0], matrix[1]),
                         std::max(q.shape().back(), v.shape().back())};
  if (mask.defined()) {
    if (options.is_causal || mask.layout() != sparse_bsr || mask.dtype() != boolean ||
        mask.is_masked() || mask.shape() != matrix || pattern_of(mask).form().dense_dim != 0) {
      return {};
    }
    format.block_height = pattern_of(mask).form().blocksize[0];
    format.block_width = pattern_of(mask).form().blocksize[1];
  }
  if (options.bias.defined() || std::min({q.numel(), k.numel(), v.numel()}) == 0 ||
      !compute::supports(q.device(), format)) {
    return {};
  }
  const Shape batch = batch_of(scores);
  const Int heads = batch.empty() ? 1 : batch.back();
  const auto by_heads = [&](const Array& x) {
    const Shape own = part_of(x.shape(), x.rank() - 2, x.rank());
    return prim::reshape(prim::expand(x, joined(batch, own)),
                         joined({checked_numel(batch) / heads, heads}, own));
  };
  compute::TiledAttention job{by_heads(q), by_heads(k), by_heads(v), scale, options.is_causal};
  job.dropout.p = options.dropout_p;
  if (mask.defined()) {
    job.blocks = pattern_of(mask);
    // A copy, since the caller may write to the mask before backward.
    job.flags = is_differentiated(q, k, v) ? compute::clone(values_of(mask)) : values_of(mask);
  }
  const auto entries = [matrix, blocks = job.blocks, flags = job.flags, is_causal = job.is_causal,
                        device = q.device(), dtype = q.dtype()] {
    AttentionOptions listed;
    listed.is_causal = is_causal;
    if (!is_causal)
      listed.attn_mask =
          wrap(flags.defined() ? flags : compute::full({}, true, boolean, device), blocks);
    return matrix_plan(allowed_entries({listed, matrix, device}, matrix, dtype).first).matrix;
  };
  return prim::reshape(attend_on_tiles(job, entries), joined(batch, {matrix[0], v.shape().back()}));
}

/// Each score that the mask allows costs a dot product with a key, and its share of the values.
ProductWork attention_cost(const FinishedCall& call) {
  constexpr std::size_t is_causal = 5;
  const Shape scores = scores_shape(call[0], call[1], call[2]);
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

const Operation scaled_dot_product_attention_op(
    scaled_dot_product_attention,
    "scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, "
    "is_causal=False, *, scale=None, bias=None)",
    "softmax(scale * query @ key.T + bias) @ value over the entries that the mask, in any layout, "
    "allows. A query that sees nothing gives zeros.",
    Precision::Lowered, attention_cost, in::Functional);
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return scaled_dot_product_attention_op.call(query, key, value, options, [&] {
    const Shape scores = scores_shape(query, key, value);
    const double dropout_p = options.dropout_p;
    check_setting("dropout_p", dropout_p, 0, 1);
    const double scale = options.scale.value_or(1 / std::sqrt(std::max<Int>(query.size(-1), 1)));
    const std::array operands{values_of(query), values_of(key), values_of(value)};
    if (const Array y = on_tiles(operands, options, scores, scale); y.defined()) return wrap(y);
    const Scoring scoring(options, scores, query.device());
    const DType wide = accumulation_dtype(query.dtype());
    if (!scoring.mask.defined() || checked_numel(batch_of(scores)) == 0) {
      // Halves would be rounded between the steps.
      const Tensor q = query.to(wide);
      const Tensor k = key.to(wide);
      const Tensor v = value.to(wide);
      Tensor all = expand(matmul(q, transpose(k, -2, -1)) * scale, scores);
      for (const Tensor& term : scoring.biases) all = all + wrap(values_on({}, term)).to(wide);
      return matmul(dropout(softmax(all, -1), dropout_p), v).to(query.dtype());
    }
    const auto [allowed, added] = allowed_entries(scoring, scores, wide);
    return wrap(attend_in_batches(allowed, scores, operands, added, scale, dropout_p));
  });
}

}  // namespace sievegrad
