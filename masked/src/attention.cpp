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

#include "composed_attention.h"

namespace sievegrad::detail {
namespace {

using compute::Attention;

Array item_of(const Array& x, Int item) {
  return prim::reshape(prim::narrow(x, 0, item, 1), part_of(x.shape(), 1, x.rank()));
}

Array stacked(const std::vector<Array>& items) {
  return prim::reshape(prim::concat(items, 0), joined(std::ssize(items), items[0].shape()));
}

Array weights_of(const Attention& job, Int item) {
  Array scores = prim::sddmm(job.pattern, item_of(job.q, item), item_of(job.k, item)) * job.scale;
  if (job.bias.defined()) scores = scores + job.bias;
  return values_of(stored_softmax(false, wrap(scores, job.pattern), 1));
}

Array dropped(const Attention& job, Int item, const Array& x) {
  return job.kept.defined() ? selected(item_of(job.kept, item), x * job.kept_scale) : x;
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
  Reads reads() const {
    const route::Spmm seen{pattern, 1};
    return {{{0, {route::Sum{2}}},
             {1, {route::Sum{2}, seen}},
             {2, {seen}},
             {3, {route::RowSum{pattern}, route::Reshape{{pattern.rows(), 1}}}}}};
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

Array attend(const Pattern& pattern, const Array& q, const Array& k, const Array& v,
             const Array& bias, double scale, double dropout) {
  const Array kept =
      dropout > 0 ? draw_kept(q.size(0), pattern.stored(), dropout, q.device()) : Array();
  return apply(Attend{pattern, scale, math::kept_scale(dropout)}, q, k, v, bias, kept)[0];
}

}  // namespace sievegrad::detail
