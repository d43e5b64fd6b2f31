#include "elimination.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

/// Powers of two near the largest magnitudes along `dim`, so that scaling rounds nothing.
Array scales_along(const Array& x, Int dim) {
  const Array largest = nonzero_or_one(compute::reduce(ReduceOp::Max, absolute(x), dim));
  const Array exponents =
      compute::unary(UnaryOp::Trunc, compute::unary(UnaryOp::Log, largest) / std::log(2.0));
  return prim::binary(BinaryOp::Pow, 2, compute::binary(BinaryOp::Minimum, exponents, 1023));
}

}  // namespace

Elimination::Elimination(const Array& matrices, bool inverts) {
  const NoGradGuard no_grad;
  const Int count = matrices.size(0);
  const Int side = matrices.size(1);
  const Device device = matrices.device();
  const Array row_scales = scales_along(matrices, 2);
  const Array column_scales = scales_along(matrices / row_scales, 1);
  const Array rows = compute::reshape(compute::iota(side, device), {1, side, 1});
  const Array first_rows = compute::reshape(compute::iota(count, device), {count, 1, 1}) * side;
  Array work = matrices / row_scales / column_scales;
  if (inverts) work = compute::concat({work, identity_matrix(side, device) / row_scales}, 2);
  determinants = compute::full({count, 1, 1}, 1, float64, device);
  smallest_pivots = determinants;
  if (!has_values(matrices)) {
    inverses = compute::empty_like(matrices, float64);
    return;
  }
  for (Int k = 0; k < side; ++k) {
    check_interrupt();
    const Array below = work.sliced(1, k, side - k).sliced(2, 0, 1);
    const Array best = compute::arg_reduce(ReduceOp::Max, absolute(below), 1) + k;
    const Array is_own = compute::compare(CompareOp::Equal, rows, k);
    const Array order = prim::where(
        is_own, best, prim::where(prim::compare(CompareOp::NotEqual, rows, best), rows, k));
    work = compute::reshape(compute::gather(compute::reshape(work, {count * side, work.size(2)}),
                                            compute::reshape(order + first_rows, count * side)),
                            work.shape());
    const Array column = work.sliced(2, 0, 1);
    const Array pivot = column.sliced(1, k, 1);
    const Array factor = pivot * row_scales.sliced(1, k, 1) * column_scales.sliced(2, k, 1);
    determinants =
        determinants * prim::where(compute::compare(CompareOp::Equal, best, k), factor, -factor);
    smallest_pivots = prim::binary(BinaryOp::Minimum, smallest_pivots, absolute(pivot));
    work = work.sliced(2, 1, work.size(2) - 1);
    const Array pivot_row = work.sliced(1, k, 1) / nonzero_or_one(pivot);
    work = prim::where(is_own, pivot_row, work - column * pivot_row);
  }
  if (inverts) inverses = work / column_scales.transposed();
}

}  // namespace sievegrad::detail
