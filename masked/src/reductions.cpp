#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/masked/detail/reductions.h>

#include "grouping.h"

namespace sievegrad::detail {
namespace {

/// The present terms that are their group's extreme.
Array winners(const MaskedGrouping& grouping, const Array& terms, const Array& best) {
  return both(grouping.present(), prim::attains(terms, grouping.spread(best.alias())));
}

struct MaskedExtreme {
  ReduceOp op;
  MaskedGrouping grouping;

  std::string_view name() const { return op == ReduceOp::Max ? "amax" : "amin"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& terms) const { return grouping.extreme(op, terms); }
  static Saved<2> save(const Array& terms, const Array& best) { return {terms, best}; }
  Array vjp(const Array& dy, const Array& terms, const Array& best) const {
    const Array wins = winners(grouping, terms, best);
    const Array ties = grouping.sum(compute::cast(wins, accumulation_dtype(dy.dtype())));
    const Array share = prim::widen(dy) / compute::binary(BinaryOp::Maximum, ties, 1);
    return selected(wins, grouping.spread(prim::cast(share, dy.dtype())));
  }
  Reads reads() const { return {{{0, {grouping.reduction()}}}}; }
};

/// Undefined unless `x` has rows. Only a sum can go both within and across them.
Tensor reduce_rows(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
  const std::optional rows = Rows::of(x);
  if (!rows) return {};
  Dims features;
  Shape kept = x.shape();
  for (const Int d : dims) {
    if (rows->is_feature(d)) features.push_back(d + 1);
    kept[d] = 1;
  }
  const bool stays_within = features.size() == dims.size();
  const bool is_extreme = op != ReduceOp::Prod && features.empty() && is_floating_point(x.dtype());
  if (op != ReduceOp::Sum && !stays_within && !is_extreme) return {};
  const Array terms = rows->gathered(x);
  if (stays_within) {
    const Tensor result = rows->packed(prim::reduce(op, terms, features));
    return kept == shape ? result : reshape_packed(result, shape);
  }
  const Array sums =
      features.empty() ? terms : prim::sum(terms, features, info_of(x.dtype()).accumulator);
  return wrap(prim::reshape(
                  prim::cast(prim::contiguous(rows->scattered(sums, kept, op)), x.dtype()), shape),
              {}, compute::reshape(any_along(rows->mask(), dims).broadcast(kept), shape));
}

}  // namespace

Tensor masked_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
  if (Tensor result = reduce_rows(op, x, dims, shape); result.defined()) return result;
  const MaskedGrouping grouping(x, dims, shape);
  const Array terms = grouping.terms_of(x);
  const Array results = op == ReduceOp::Sum    ? grouping.sum(terms)
                        : op == ReduceOp::Prod ? grouping.product(prim::widen(terms))
                                               : apply(MaskedExtreme{op, grouping}, terms);
  return grouping.shaped(prim::cast(results, x.dtype()), grouping.any_present());
}

Tensor masked_arg_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
  const NoGradGuard no_grad;
  const MaskedGrouping grouping(x, dims, shape);
  const Array terms = grouping.terms_of(x);
  const Array wins = winners(grouping, terms, grouping.extreme(op, terms));
  return grouping.shaped(
      grouping.extreme(ReduceOp::Min, selected(wins, grouping.position_of_each(), INT64_MAX)),
      grouping.any_present());
}

Tensor count_present(const Tensor& x, const Dims& dims, const Shape& shape) {
  const MaskedGrouping grouping(x, dims, shape);
  return grouping.shaped(grouping.counts());
}

}  // namespace sievegrad::detail
