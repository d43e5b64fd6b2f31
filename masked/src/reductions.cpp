#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/reductions.h>

#include "grouping.h"

namespace sievegrad::detail {
namespace {

/// Integers are reduced as int64. The kernels take halves as they are.
Array terms_of(const Grouping& grouping, const Tensor& x) {
  const Array terms = grouping.terms(raw_values(x));
  return is_floating_point(x.dtype()) ? terms : prim::cast(terms, int64);
}

/// The present terms that are their group's extreme. NaN beats every number.
Array winners(const Grouping& grouping, const Array& terms, const Array& best) {
  const Array ties = prim::compare(CompareOp::Equal, terms, grouping.spread(best.alias()));
  return both(
      grouping.present(),
      compute::binary(BinaryOp::Maximum, ties, prim::compare(CompareOp::NotEqual, terms, terms)));
}

struct MaskedExtreme {
  ReduceOp op;
  Grouping grouping;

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
  const Grouping grouping(x, dims, shape);
  const Array terms = terms_of(grouping, x);
  const Array results = op == ReduceOp::Sum    ? grouping.sum(terms)
                        : op == ReduceOp::Prod ? grouping.product(prim::widen(terms))
                                               : apply(MaskedExtreme{op, grouping}, terms);
  return grouping.shaped(prim::cast(results, x.dtype()), grouping.any_present());
}

Tensor masked_arg_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape) {
  const NoGradGuard no_grad;
  const Grouping grouping(x, dims, shape);
  const Array terms = terms_of(grouping, x);
  const Array wins = winners(grouping, terms, grouping.extreme(op, terms));
  return grouping.shaped(
      grouping.extreme(ReduceOp::Min, selected(wins, grouping.position_of_each(), INT64_MAX)),
      grouping.any_present());
}

Tensor count_present(const Tensor& x, const Dims& dims, const Shape& shape) {
  const Grouping grouping(x, dims, shape);
  return grouping.shaped(grouping.counts(), {});
}

}  // namespace sievegrad::detail
