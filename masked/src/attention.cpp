#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_attention.h>
#include <sievegrad/kernels/detail/random_math.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/masked/detail/attention.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/products.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {
namespace {

using compute::Attention;

Array item_of(const Array& x, Int item) {
  return prim::reshape(prim::narrow(x, 0, item, 1), part_of(x.shape(), 1, x.rank()));
}

Array stacked(const std::vector<Array>& items) {
  return prim::reshape(prim::concat(items, 0), joined(std::ssize(items), items[0].shape()));
}

// The same mathematics as the fused kernels, in primitives: for gradients that are differentiated
// again. It keeps every weight.

Array weights_of(const Attention& job, Int item) {
  Array scores = prim::sddmm(job.pattern, item_of(job.q, item), item_of(job.k, item)) * job.scale;
  if (job.bias.defined()) scores = scores + job.bias;
  return values_of(stored_softmax(false, wrap(scores, job.pattern), 1));
}

Array dropped(const Attention& job, Int item, const Array& x) {
  return job.kept.defined() ? selected(item_of(job.kept, item), x * job.kept_scale) : x;
}

Grads composed_gradients(Attention job, const Array& dy) {
  // Halves would be rounded between the primitives.
  for (Array* operand : {&job.q, &job.k, &job.v}) *operand = prim::widen(*operand);
  const auto rounded = [&](const std::vector<Array>& items) {
    return prim::cast(stacked(items), dy.dtype());
  };
  const IndexMap& rows = elements_in({job.pattern.rows(), 1}, job.pattern);
  const Pattern transposed = job.pattern.transposed();
  std::array<std::vector<Array>, 4> parts;
  for (Int i = 0; i < job.q.size(0); ++i) {
    const Array seed = prim::widen(item_of(dy, i));
    const Array weights = weights_of(job, i);
    const Array slopes = dropped(job, i, prim::sddmm(job.pattern, seed, item_of(job.v, i)));
    const Array dscores =
        weights * (slopes - prim::gather(prim::segment_sum(weights * slopes, rows), rows));
    parts[0].push_back(prim::spmm(job.pattern, dscores * job.scale, item_of(job.k, i)));
    parts[1].push_back(prim::spmm(transposed, dscores * job.scale, item_of(job.q, i)));
    parts[2].push_back(prim::spmm(transposed, dropped(job, i, weights), seed));
    parts[3].push_back(dscores);
  }
  return {rounded(parts[0]), rounded(parts[1]), rounded(parts[2]),
          prim::sum_to(stacked(parts[3]), job.pattern.stored())};
}

struct Attend {
  static constexpr std::size_t auxiliary_outputs = 1;  ///< The statistics of the rows.
  Pattern pattern;
  double scale;
  double kept_scale;

  static std::string_view name() { return "scaled_dot_product_attention"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 2> run(const Array& q, const Array& k, const Array& v, const Array& bias,
                           const Array& kept) const {
    return compute::attention({pattern, q, k, v, bias, scale, kept, kept_scale});
  }
  static Saved<6> save(const Array& q, const Array& k, const Array& v, const Array& bias,
                       const Array& kept, const Array& /*y*/, const Array& statistics) {
    return {q, k, v, bias, kept, statistics};
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& q, const Array& k, const Array& v,
            const Array& bias, const Array& kept, const Array& statistics) const {
    const Attention job{pattern, q, k, v, bias, scale, kept, kept_scale};
    if (is_differentiated(dy, q, k, v, bias)) return composed_gradients(job, dy);
    const auto [dq, dk, dv, dbias] = compute::attention_backward(job, statistics, dy, needs[3]);
    return {dq, dk, dv, needs[3] ? prim::sum_to(dbias, pattern.stored()) : Array()};
  }
};

struct AttendOnTiles {
  static constexpr std::size_t auxiliary_outputs = 2;  ///< The statistics and the drawn key.
  compute::TiledAttention settings;                    ///< Without q, k and v.
  std::function<Pattern()> entries;

  static std::string_view name() { return Attend::name(); }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  std::array<Array, 3> run(const Array& q, const Array& k, const Array& v) const {
    return compute::tiled_attention(job_of(q, k, v));
  }
  static Saved<5> save(const Array& q, const Array& k, const Array& v, const Array& /*y*/,
                       const Array& statistics, const Array& drawn_key) {
    return {q, k, v, statistics, drawn_key};
  }
  Grads vjp(const Array& dy, const Needs& /*needs*/, const Array& q, const Array& k, const Array& v,
            const Array& statistics, const Array& drawn_key) const {
    if (is_differentiated(dy, q, k, v)) return by_entries(dy, q, k, v);
    const auto [dq, dk, dv] =
        compute::tiled_attention_backward(job_of(q, k, v), statistics, drawn_key, dy);
    return {dq, dk, dv};
  }

  compute::TiledAttention job_of(const Array& q, const Array& k, const Array& v) const {
    compute::TiledAttention job = settings;
    std::tie(job.q, job.k, job.v) = std::tie(q, k, v);
    return job;
  }

  Grads by_entries(const Array& dy, const Array& q, const Array& k, const Array& v) const {
    const Int items = q.size(0) * q.size(1);
    const auto merged = [&](const Array& x) {
      return prim::reshape(x, {items, x.size(2), x.size(3)});
    };
    const Pattern pattern = entries();
    const Grads grads = composed_gradients({pattern,
                                            merged(q),
                                            merged(k),
                                            merged(v),
                                            {},
                                            settings.scale,
                                            kept_on(pattern, items),
                                            math::kept_scale(settings.dropout.p)},
                                           merged(dy));
    return {prim::reshape(grads[0].values, q.shape()), prim::reshape(grads[1].values, k.shape()),
            prim::reshape(grads[2].values, v.shape())};
  }

  /// The weights that the kernels kept; see `math::attention_draw_block`.
  Array kept_on(const Pattern& pattern, Int items) const {
    if (!settings.dropout.key) return {};
    const Int rows = (pattern.rows() + 15) / 16;
    const Int columns = (pattern.columns() + 15) / 16;
    const Array draws =
        compute::random(Distribution::Uniform, *settings.dropout.key,
                        {items, rows, 8, columns, 8, 2, 2}, float32, pattern.device());
    const Array kept = prim::permute(
        compute::compare(CompareOp::LessEqual, settings.dropout.p, draws), {0, 1, 5, 2, 3, 6, 4});
    const Array matrices = compute::reshape(kept, {items, 16 * rows, 16 * columns})
                               .sliced(1, 0, pattern.rows())
                               .sliced(2, 0, pattern.columns());
    return compute::gather(compute::reshape(matrices, {items, pattern.rows() * pattern.columns()}),
                           elements_in(pattern.shape(), pattern).sources(), 1);
  }
};

/// Item by item, since the draws are four times the size of the flags.
Array draw_kept(Int items, Int entries, double dropout, Device device) {
  const PerRankRandomGuard per_rank;
  Array kept = compute::empty({items, entries}, boolean, device);
  for (Int i = 0; i < items; ++i) {
    const Array draws = compute::random(Distribution::Uniform, {1, entries}, float32, device);
    compute::copy_into(compute::compare(CompareOp::LessEqual, dropout, draws),
                       kept.sliced(0, i, 1));
  }
  return kept;
}

}  // namespace

Array attend(const Pattern& pattern, const Array& q, const Array& k, const Array& v,
             const Array& bias, double scale, double dropout) {
  const Array kept =
      dropout > 0 ? draw_kept(q.size(0), pattern.stored(), dropout, q.device()) : Array();
  return apply(Attend{pattern, scale, math::kept_scale(dropout)}, q, k, v, bias, kept)[0];
}

Array attend_on_tiles(compute::TiledAttention job, std::function<Pattern()> entries) {
  const PerRankRandomGuard per_rank;
  if (job.dropout.p > 0) job.dropout.key = compute::next_random_key();
  const Array q = std::exchange(job.q, {}), k = std::exchange(job.k, {}),
              v = std::exchange(job.v, {});
  return apply(AttendOnTiles{std::move(job), std::move(entries)}, q, k, v)[0];
}

}  // namespace sievegrad::detail
