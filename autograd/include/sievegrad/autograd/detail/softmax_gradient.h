#pragma once

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail {

/// The gradient of a softmax or its logarithm in primitives, so that it can be differentiated
/// again.
template <class RowTotals>
Array composed_softmax_gradient(bool log, const Array& result, const Array& seed,
                                const RowTotals& row_totals) {
  const Array y = prim::widen(result);
  const Array dy = prim::widen(seed);
  const Array dx =
      log ? dy - prim::unary(UnaryOp::Exp, y) * row_totals(dy) : y * (dy - row_totals(dy * y));
  return prim::cast(dx, seed.dtype());
}

/// `rule(y)`, the gradient of a softmax from its result `y`, but zero in rows whose `dy` is zero.
/// A row in which every score is -infinity has a `y` of NaN, which would otherwise spoil the
/// gradient of a loss that leaves the row out. `row_totals` sums each row, and its result
/// broadcasts to the entries.
template <class Rule, class RowTotals>
Array softmax_gradient(const Array& y, const Array& dy, const Rule& rule,
                       const RowTotals& row_totals) {
  using enum CompareOp;
  Array dx = rule(y);
  if (dx.numel() == 0) return dx;
  // One sum finds any NaN, so the usual case costs a single further read.
  const Array total = compute::reduce(ReduceOp::Sum, dx, dims_below(dx.rank()));
  if (compute::count(compute::compare(NotEqual, total, total)) == 0) return dx;
  const Array is_unused = compute::compare(Equal, row_totals(compute::unary(UnaryOp::Abs, dy)), 0);
  const Array is_dropped = compute::binary(BinaryOp::Minimum, is_unused.broadcast(y.shape()),
                                           compute::compare(NotEqual, y, y));
  return rule(prim::contiguous(prim::where(is_dropped, 0, y)));
}

}  // namespace sievegrad::detail
