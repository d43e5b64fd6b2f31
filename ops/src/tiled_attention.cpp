#include "tiled_attention.h"

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/attention.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad::detail {
namespace {

using compute::TiledAttention;

Int heads_of(const Shape& shape) { return shape.size() < 3 ? 1 : shape[shape.size() - 3]; }

bool is_block_mask(const Tensor& mask, const Shape& scores) {
  return mask.blocksize() && mask.dense_dim() == 0 && mask.size(-2) == scores[scores.size() - 2] &&
         mask.size(-1) == scores.back();
}

/// Whether all queries see the same keys.
bool is_key_mask(const Tensor& mask) {
  return !mask.is_sparse() &&
         (mask.dim() < 2 || without_repeats(raw_values(mask)).size(mask.dim() - 2) == 1) &&
         !mask.is_masked();
}

/// Attends apart under each item of a batch of block masks.
Tensor for_each_mask(const std::array<Tensor, 3>& operands, AttentionOptions options) {
  const Tensor masks = options.attn_mask;
  const Int dim = -masks.dim();
  std::vector<Tensor> results;
  for (Int i = 0; i < masks.size(0); ++i) {
    const auto own = [&](const Tensor& x) {
      return masks.size(0) == 1 || x.dim() < -dim || x.size(dim) == 1 ? x : narrow(x, dim, i, 1);
    };
    options.attn_mask = select(masks, 0, i);
    results.push_back(scaled_dot_product_attention(own(operands[0]), own(operands[1]),
                                                   own(operands[2]), options));
  }
  return results.size() == 1 ? results[0] : cat(results, dim);
}

/// The present queries or keys of [batch, heads, length, width], sequence after sequence.
class PackedSide {
 public:
  explicit PackedSide(const Array& steps)
      : rows_(Rows::along(steps, {0, 2})), sorted_(rows_.sorted({0, 2})) {}

  bool is_empty() const { return rows_.count() == 0; }

  compute::SequenceOffsets offsets() const {
    const Array& steps = rows_.mask();
    const Array starts = compute::iota(steps.size(0) + 1, steps.device()) * steps.size(2);
    return {compute::lower_bound(sorted_.positions, starts), steps.size(2)};
  }

  /// [1, heads, present, width]
  Array heads(const Tensor& x) const {
    const Array rows = prim::gather(rows_.read(x), sorted_.order);
    return prim::swap_dims(prim::reshape(rows, {1, rows_.count(), x.size(1), x.size(3)}), 1, 2);
  }

  Tensor tensor(const Array& y) const {
    const Array rows =
        prim::reshape(prim::swap_dims(y, 1, 2), {rows_.count(), 1, y.size(1), 1, y.size(3)});
    return rows_.packed(prim::segment_sum(rows, sorted_.order));
  }

 private:
  Rows rows_;
  Rows::Sorted sorted_;
};

bool are_equal(const Array& a, const Array& b) {
  return a.shape() == b.shape() && (is_same_view(a.view(), b.view()) ||
                                    first_true(compute::compare(CompareOp::NotEqual, a, b)) < 0);
}

/// For operands of [batch, heads, length, width], whose masks are the same for all heads. `seen` is
/// undefined, or a further mask of keys in that form.
Tensor attend_by_heads(const std::array<Tensor, 3>& operands, const Array& seen,
                       TiledAttention job) {
  const auto& [q, k, v] = operands;
  const auto for_all_steps = [](const Array& flags, const Tensor& x) {
    return flags.defined() ? without_repeats(flags).broadcast({x.size(0), 1, x.size(2), 1}) : flags;
  };
  const Array queries = for_all_steps(present_steps(q), q);
  const Array keys = for_all_steps(both(both(present_steps(k), present_steps(v)), seen), k);
  // Packing changes positions, which a causal mask survives only if both sides move alike.
  if (queries.defined() && !job.blocks.is_sparse() &&
      (!job.is_causal || (keys.defined() && are_equal(queries, keys)))) {
    const PackedSide asking(queries);
    const PackedSide asked(
        keys.defined() ? keys : for_all_steps(compute::full({}, true, boolean, k.device()), k));
    if (!asking.is_empty() && !asked.is_empty()) {
      std::tie(job.q, job.k, job.v) = std::tuple(asking.heads(q), asked.heads(k), asked.heads(v));
      job.queries = asking.offsets();
      job.keys = asked.offsets();
      return asking.tensor(attend_on_tiles(job));
    }
  }
  std::tie(job.q, job.k, job.v) = std::tuple(filled(q), filled(k), filled(v));
  if (keys.defined())
    job.key_flags = compute::contiguous(compute::reshape(keys, {k.size(0), k.size(2)}));
  const Array y = attend_on_tiles(job);
  return wrap(y, {}, queries.defined() ? queries.broadcast(y.shape()) : queries);
}

}  // namespace

Array present_steps(const Tensor& x) {
  return x.is_masked() ? any_along(mask_of(x), x.dim() - 1) : Array();
}

Tensor attention_on_tiles(const Tensor& query, const Tensor& key, const Tensor& value,
                          const AttentionOptions& options, const Shape& scores, double scale) {
  const Tensor& mask = options.attn_mask;
  const bool has_blocks = mask.defined() && is_block_mask(mask, scores);
  if (options.bias.defined() || std::min({query.numel(), key.numel(), value.numel()}) == 0 ||
      (mask.defined() && (mask.dtype() != boolean || !(has_blocks || is_key_mask(mask))))) {
    return {};
  }
  const bool is_masked = mask.defined() || options.is_causal || query.is_masked() ||
                         key.is_masked() || value.is_masked();
  const Shape block = has_blocks ? pattern_of(mask).form().blocksize : Shape{0, 0};
  const AttentionFormat format{
      query.dtype(), query.size(-2), key.size(-2), std::max(query.size(-1), value.size(-1)),
      is_masked,     block[0],       block[1]};
  if (!compute::supports(query.device(), format)) return {};

  Array seen;
  if (mask.defined() && !has_blocks) {
    // A copy, since nothing may write to a mask of ours.
    const Array flags = compute::clone(without_repeats(values_of(mask)));
    seen =
        compute::reshape(flags, padded(flags.shape(), std::max<Int>(flags.rank(), 2))).transposed();
  }
  // Where masks differ between the heads, each head is a sequence.
  const std::array masks{mask_of(query), mask_of(key), mask_of(value), seen};
  const bool by_head = std::ranges::any_of(masks, [](const Array& flags) {
    return flags.defined() && heads_of(without_repeats(flags).shape()) > 1;
  });
  const Int heads = by_head ? 1 : heads_of(scores);
  const Int key_heads = options.enable_gqa ? heads_of(key.shape()) : heads;
  const bool has_batch_of_masks = has_blocks && mask.dim() > 2;
  if (options.enable_gqa && (by_head || has_batch_of_masks || heads_of(value.shape()) != key_heads))
    return {};
  if (has_batch_of_masks) return for_each_mask({query, key, value}, options);

  const auto by_heads = [&](const Tensor& x, Int count) {
    const Shape matrix{x.size(-2), x.size(-1)};
    Shape batch = batch_of(scores);
    if (!by_head && !batch.empty()) batch.back() = count;
    return reshape(expand(x, joined(batch, matrix)), joined({-1, count}, matrix));
  };
  TiledAttention job{{}, {}, {}, scale, options.is_causal};
  job.dropout.p = options.dropout_p;
  if (has_blocks) {
    const Tensor flags = zero_filled(mask).to_sparse(sparse_bsr);
    job.blocks = pattern_of(flags);
    // A copy, since the caller may write to the mask before backward.
    const bool is_kept =
        is_differentiated(held_values(query), held_values(key), held_values(value));
    job.flags = is_kept ? compute::clone(values_of(flags)) : values_of(flags);
  }
  const Tensor y = attend_by_heads(
      {by_heads(query, heads), by_heads(key, key_heads), by_heads(value, key_heads)},
      seen.defined() ? values_of(by_heads(wrap(seen), 1)) : seen, job);
  return reshape(y, joined(batch_of(scores), {query.size(-2), value.size(-1)}));
}

}  // namespace sievegrad::detail
