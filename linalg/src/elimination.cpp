#include "elimination.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/searching.h>

#include "inverse.h"

namespace sievegrad::detail {
namespace {

Array magnitudes(const Array& x) { return compute::unary(UnaryOp::Abs, x); }

Array unless_zero(const Array& x) {
  return selected(compute::compare(CompareOp::NotEqual, x, 0), x, 1);
}

/// Powers of two near the largest magnitudes along `dim`, so that scaling rounds nothing.
Array scales_along(const Array& x, Int dim) {
  const Array largest = unless_zero(compute::reduce(ReduceOp::Max, magnitudes(x), dim));
  const Array exponents =
      compute::unary(UnaryOp::Trunc, compute::unary(UnaryOp::Log, largest) / std::log(2.0));
  return prim::binary(BinaryOp::Pow, prim::number(2, x),
                      compute::binary(BinaryOp::Minimum, exponents, 1023));
}

class SmallInverses final : public Inverse {
 public:
  SmallInverses(const Array& matrices, DType dtype) : matrices_(matrices) {
    if (first_true(compute::compare(CompareOp::NotEqual, matrices * 0, 0)) >= 0) {
      fail<linalg::LinAlgError>("the matrix holds NaN or infinity.");
    }
    const Elimination elimination(matrices, true);
    const double rounding = dtype == float64 ? 0x1p-50 * matrices.size(1) : 0x1p-24;
    const Int item =
        first_true(compute::compare(CompareOp::Less, elimination.smallest_pivots, rounding));
    if (item >= 0) {
      fail<linalg::LinAlgError>(
          "the matrix{} is singular, or too nearly so for {}. Remove dependent rows, or add to its "
          "diagonal.",
          matrices.size(0) > 1 ? fmt::format(" of item {}", item) : "", dtype);
    }
    inverses_ = elimination.inverses;
  }

  Array apply(const Array& b, bool transposed, const Array& /*guess*/) const override {
    const auto times = [&](const Array& matrices, const Array& x) {
      return compute::gemm(transposed ? matrices.transposed() : matrices, x);
    };
    const Array given = compute::reshape(b, {matrices_.size(0), matrices_.size(1), b.size(1)});
    const Array x = times(inverses_, given);
    // A product with the inverse leaves a larger residual than substitution would, until refined.
    return compute::reshape(x + times(inverses_, given - times(matrices_, x)), b.shape());
  }

 private:
  Array matrices_;
  Array inverses_;
};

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
  if (inverts) {
    const Array identity =
        compute::cast(prim::compare(CompareOp::Equal, rows, rows.transposed()), float64);
    work = compute::concat({work, identity / row_scales}, 2);
  }
  determinants = compute::full({count, 1, 1}, 1, float64, device);
  smallest_pivots = determinants;
  if (device.is_meta()) {
    inverses = compute::empty_like(matrices, float64);
    return;
  }
  for (Int k = 0; k < side; ++k) {
    const Array below = work.sliced(1, k, side - k).sliced(2, 0, 1);
    const Array best = compute::arg_reduce(ReduceOp::Max, magnitudes(below), 1) + k;
    const Array is_own = compute::compare(CompareOp::Equal, rows, k);
    const Array order = prim::where(
        is_own, best, selected(prim::compare(CompareOp::NotEqual, rows, best), rows, k));
    work = compute::reshape(compute::gather(compute::reshape(work, {count * side, work.size(2)}),
                                            compute::reshape(order + first_rows, count * side)),
                            work.shape());
    const Array column = work.sliced(2, 0, 1);
    const Array pivot = column.sliced(1, k, 1);
    const Array factor = pivot * row_scales.sliced(1, k, 1) * column_scales.sliced(2, k, 1);
    determinants =
        determinants * prim::where(compute::compare(CompareOp::Equal, best, k), factor, -factor);
    smallest_pivots = prim::binary(BinaryOp::Minimum, smallest_pivots, magnitudes(pivot));
    work = work.sliced(2, 1, work.size(2) - 1);
    const Array pivot_row = work.sliced(1, k, 1) / unless_zero(pivot);
    work = prim::where(is_own, pivot_row, work - column * pivot_row);
  }
  if (inverts) inverses = work / column_scales.transposed();
}

std::shared_ptr<const Inverse> small_inverses(const Array& matrices, DType dtype) {
  return std::make_shared<SmallInverses>(matrices, dtype);
}

}  // namespace sievegrad::detail
