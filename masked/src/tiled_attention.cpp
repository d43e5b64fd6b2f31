#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/random_math.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/masked/detail/attention.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/conversions.h>

#include "composed_attention.h"

namespace sievegrad::detail {
namespace {

using compute::TiledAttention;

/// The queries or the keys of each sequence.
class SequenceParts {
 public:
  SequenceParts(const compute::SequenceOffsets& packed, const Array& like)
      : count_(packed.offsets.defined() ? packed.offsets.size(0) - 1 : like.size(0)),
        longest_(packed.offsets.defined() ? packed.longest : like.size(2)) {
    if (!packed.offsets.defined()) return;
    offsets_.resize(count_ + 1);
    compute::to_host(packed.offsets, offsets_.data());
  }

  Int count() const { return count_; }
  Int longest() const { return longest_; }

  /// The [heads, length, width] of a sequence, with each head `copies` times over.
  Array part(const Array& x, Int i, Int copies = 1) const {
    const Array own = offsets_.empty()
                          ? prim::narrow(x, 0, i, 1)
                          : prim::narrow(x, 2, offsets_[i], offsets_[i + 1] - offsets_[i]);
    const Shape matrix{own.size(2), own.size(3)};
    return prim::reshape(
        prim::expand(prim::swap_dims(own, 0, 1), joined({x.size(1), copies}, matrix)),
        joined(x.size(1) * copies, matrix));
  }

  Array whole(const std::vector<Array>& parts, const Array& like) const {
    const Array all = prim::concat(parts, offsets_.empty() ? 0 : 1);
    return prim::reshape(all, {like.size(0), parts[0].size(0), like.size(2), like.size(3)});
  }

 private:
  Int count_;
  Int longest_;
  std::vector<Int> offsets_;
};

/// What the masks allow in one sequence, as a CSR matrix of `shape`.
Pattern allowed_in(const TiledAttention& job, Int sequence, const Shape& shape) {
  const Device device = job.q.device();
  const Array seen = job.key_flags.defined() ? job.key_flags.sliced(0, sequence, 1) : Array();
  if (job.blocks.is_sparse()) {
    const Array flags =
        seen.defined() ? both(job.flags, values_on(job.blocks, wrap(seen))) : job.flags;
    return select_entries(job.blocks, flags).pattern;
  }
  const Array last_keys = job.is_causal ? compute::iota(shape[0], device)
                                        : compute::full(shape[0], shape[1], int64, device);
  const Array reached = prim::compare(CompareOp::LessEqual, compute::iota(shape[1], device),
                                      compute::reshape(last_keys, {shape[0], 1}));
  return pattern_from_keys(compute::nonzero(both(reached, seen)), {sparse_csr, shape});
}

/// Which weights the kernels kept, as [items, queries, keys]; see `math::attention_draw_block`.
Array kept_weights(const Dropout& dropout, Int items, Int queries, Int keys, Device device) {
  if (!dropout.key) return {};
  const Int rows = (queries + 15) / 16;
  const Int columns = (keys + 15) / 16;
  const Array draws = compute::random(Distribution::Uniform, *dropout.key,
                                      {items, rows, 8, columns, 8, 2, 2}, float32, device);
  const Array kept = prim::permute(compute::compare(CompareOp::LessEqual, dropout.p, draws),
                                   {0, 1, 5, 2, 3, 6, 4});
  return compute::reshape(kept, {items, 16 * rows, 16 * columns});
}

/// The gradients from primitives, so that they can be differentiated again.
std::array<Array, 3> gradients_by_entries(const TiledAttention& job, const Array& dy) {
  const SequenceParts queries(job.queries, job.q);
  const SequenceParts keys(job.keys, job.k);
  const Int heads = job.q.size(1);
  const Int sharers = heads / job.k.size(1);
  const Array draws = kept_weights(job.dropout, queries.count() * heads, queries.longest(),
                                   keys.longest(), dy.device());
  std::array<std::vector<Array>, 3> parts;
  for (Int i = 0; i < queries.count(); ++i) {
    compute::Attention own{{},
                           queries.part(job.q, i),
                           keys.part(job.k, i, sharers),
                           keys.part(job.v, i, sharers),
                           {},
                           job.scale,
                           {},
                           math::kept_scale(job.dropout.p)};
    const Shape shape{own.q.size(1), own.k.size(1)};
    own.pattern = allowed_in(job, i, shape);
    if (draws.defined()) {
      const Array kept =
          draws.sliced(0, i * heads, heads).sliced(1, 0, shape[0]).sliced(2, 0, shape[1]);
      own.kept = compute::gather(compute::reshape(kept, {heads, shape[0] * shape[1]}),
                                 elements_in(shape, own.pattern).sources(), 1);
    }
    const Grads grads = composed_gradients(own, queries.part(dy, i));
    for (std::size_t k = 0; k < parts.size(); ++k) parts[k].push_back(grads[k].values);
  }
  return {queries.whole(parts[0], job.q), keys.whole(parts[1], job.k), keys.whole(parts[2], job.v)};
}

/// Sums a gradient that has a head for each of q's over those that share a head of `x`.
Array for_shared_heads(const Array& gradient, const Array& x) {
  if (gradient.size(1) == x.size(1)) return gradient;
  Shape grouped = x.shape();
  grouped.insert(2, gradient.size(1) / x.size(1));
  return prim::reshape(prim::sum(prim::reshape(gradient, grouped), 2), x.shape());
}

struct AttendOnTiles {
  static constexpr std::size_t auxiliary_outputs = 2;  ///< The statistics and the drawn key.
  static constexpr std::size_t tolerated_writes = 1;   ///< Backward can do without the result.
  TiledAttention settings;                             ///< Without q, k and v.

  static std::string_view name() { return "scaled_dot_product_attention"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 3> run(const Array& q, const Array& k, const Array& v) const {
    return compute::tiled_attention(job_of(q, k, v));
  }
  static Saved<6> save(const Array& q, const Array& k, const Array& v, const Array& y,
                       const Array& statistics, const Array& drawn_key) {
    return {q, k, v, statistics, drawn_key, is_half(y.dtype()) ? Array() : y};
  }
  Grads vjp(const Array& dy, const Needs& /*needs*/, const Array& q, const Array& k, const Array& v,
            const Array& statistics, const Array& drawn_key, const Array& y) const {
    const TiledAttention job = job_of(q, k, v);
    const auto [dq, dk, dv] =
        is_differentiated(dy, q, k, v)
            ? gradients_by_entries(job, dy)
            : compute::tiled_attention_backward(job, statistics, drawn_key, y, dy);
    return {dq, for_shared_heads(dk, k), for_shared_heads(dv, v)};
  }

  static Reads reads() {
    const route::Sum whole_item{{1, 2, 3}};
    return {{{0, {route::Sum{3}}}, {1, {whole_item}}, {2, {whole_item}}}};
  }

  TiledAttention job_of(const Array& q, const Array& k, const Array& v) const {
    TiledAttention job = settings;
    std::tie(job.q, job.k, job.v) = std::tie(q, k, v);
    return job;
  }
};

}  // namespace

Array attend_on_tiles(TiledAttention job) {
  const PerRankRandomGuard per_rank;
  if (job.dropout.p > 0) job.dropout.key = compute::next_random_key();
  const Array q = std::exchange(job.q, {}), k = std::exchange(job.k, {}),
              v = std::exchange(job.v, {});
  return apply(AttendOnTiles{std::move(job)}, q, k, v)[0];
}

}  // namespace sievegrad::detail
