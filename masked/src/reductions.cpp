#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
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
};

}  // namespace

Tensor masked_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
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
