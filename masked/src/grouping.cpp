#include "grouping.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_masked.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/segments.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

using enum IndexMap::Sources;

struct MaskedSum {
  Array mask;
  Dims dims;

  static std::string_view name() { return "sum"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const {
    return compute::masked_reduce(ReduceOp::Sum, x, mask, 0, dims);
  }
  Array vjp(const Array& dy) const { return selected(mask, dy); }
  Reads reads() const { return {{{0, {route::Sum{dims}}}}}; }
};

}  // namespace

/// Multiplies neighbours until each segment has one factor left. Needing no division, it is right
/// at zeros, at every order.
Array segment_products(const Array& terms, const IndexMap& map) {
  Array factors = prim::gather(terms, {segments(map).order, terms.size(0), Distinct});
  Array offsets = segments(map).offsets;
  const Int count = offsets.size(0) - 1;
  const auto picked = [&](const Array& positions, const Array& exists) {
    return prim::gather(factors, {selected(exists, positions, -1), factors.size(0), Distinct});
  };
  while (true) {
    const Array starts = offsets.sliced(0, 0, count);
    const Array ends = offsets.sliced(0, 1, count);
    if (first_true(prim::compare(CompareOp::Less, starts + 1, ends)) < 0) {
      return picked(starts, prim::compare(CompareOp::Less, starts, ends));
    }
    const Ranges pairs = ranges(compute::constant_like(starts, 0),
                                compute::binary(BinaryOp::FloorDivide, ends - starts + 1, 2));
    const Array left = compute::gather(starts, pairs.owners) + pairs.members * 2;
    const Array has_right =
        prim::compare(CompareOp::Less, left + 1, compute::gather(ends, pairs.owners));
    factors = picked(left, {}) * selected(has_right, picked(left + 1, has_right), 1);
    offsets = pairs.offsets;
  }
}

Array MaskedGrouping::sum(const Array& terms) const {
  if (is_sparse()) return prim::segment_sum(selected(present_, terms), map_);
  return apply(MaskedSum{present_, dims_}, terms);
}

Array MaskedGrouping::product(const Array& terms) const {
  const Array factors = selected(present_, terms, 1);
  if (!is_sparse()) return prim::reduce(ReduceOp::Prod, factors, dims_);
  return segment_products(factors, map_);
}

Array MaskedGrouping::extreme(ReduceOp op, const Array& terms) const {
  const bool largest = op == ReduceOp::Max;
  const Scalar neutral = terms.dtype() == int64 ? Scalar(largest ? INT64_MIN : INT64_MAX)
                                                : Scalar(largest ? -HUGE_VAL : HUGE_VAL);
  if (is_sparse()) {
    return prim::segment_extreme(op, selected(present_, terms.alias(), neutral), map_);
  }
  if (terms.numel() == 0) return compute::zeros(kept_, terms.dtype(), device_);
  return compute::masked_reduce(op, terms, present_, neutral, dims_);
}

Array MaskedGrouping::counts() const {
  if (is_sparse()) return prim::segment_sum(compute::cast(present_, int64), map_);
  const Array flags = without_repeats(present_);
  const Array counts = compute::reduce(ReduceOp::Sum, flags, dims_);
  const Int copies = length() / std::max<Int>(checked_numel(permuted(flags.shape(), dims_)), 1);
  return (copies == 1 ? counts : counts * copies).broadcast(kept_);
}

Array MaskedGrouping::any_present() const {
  if (!is_sparse()) return any_along(present_, dims_).broadcast(kept_);
  return compute::compare(CompareOp::Less, 0, counts());
}

}  // namespace sievegrad::detail
