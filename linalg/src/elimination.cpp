#include "elimination.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>

#include <cmath>

#include "dense_lu.h"
#include "factors.h"

namespace sievegrad::detail {
namespace {

/// Powers of two near the largest magnitudes along `dim`, so that scaling rounds nothing.
Array scales_along(const Array& x, Int dim) {
  const Array largest = nonzero_or_one(compute::reduce(ReduceOp::Max, absolute(x), dim));
  const Array exponents =
      compute::unary(UnaryOp::Trunc, compute::unary(UnaryOp::Log, largest) / std::log(2.0));
  return prim::binary(BinaryOp::Pow, 2, compute::binary(BinaryOp::Minimum, exponents, 1023));
}

/// Copies a row-major matrix with its rows, and then its columns, scaled by powers of two to a
/// largest magnitude near 1. Returns the multipliers.
std::array<HostVector, 2> equilibrate(const double* matrix, const HostBlock& to) {
  const Int side = to.rows;
  const Eigen::Map<const HostColumns> flipped(matrix, side, side);
  const auto row = [&](Int i) { return Eigen::Map<HostVector>(&to(i, 0), side); };
  HostVector sizes(side);
  for (Int i = 0; i < side; ++i) sizes[i] = flipped.col(i).cwiseAbs().maxCoeff();
  const HostVector rows = reciprocal_powers(sizes);
  sizes.setZero();
  for (Int i = 0; i < side; ++i) {
    row(i) = flipped.col(i) * rows[i];
    sizes = sizes.cwiseMax(row(i).cwiseAbs());
  }
  const HostVector columns = reciprocal_powers(sizes);
  for (Int i = 0; i < side; ++i) row(i).array() *= columns.array();
  return {rows, columns};
}

}  // namespace

Elimination::Elimination(const Array& matrices, bool inverts) {
  const WithoutDerivatives plain_numbers;
  // The smallest matrices are done sooner by kernels that run along the batch.
  const bool is_for_host = has_values(matrices) && matrices.size(1) > 4 &&
                           compute::properties(matrices.device()).has_host_memory;
  is_for_host ? by_items(compute::contiguous(matrices), inverts) : by_steps(matrices, inverts);
}

void Elimination::by_items(const Array& matrices, bool inverts) {
  const Int count = matrices.size(0);
  const Int side = matrices.size(1);
  for (Array* result : {&determinants, &signs, &log_magnitudes, &smallest_pivots})
    *result = compute::empty({count, 1, 1}, float64, matrices.device());
  if (inverts) inverses = compute::zeros(matrices.shape(), float64, matrices.device());
  const auto data = [](const Array& x) { return x.view().as<double>(); };
  DenseLu lu(side);
  const HostBlock work = lu.block();
  for (Int item = 0; item < count; ++item) {
    check_interrupt();
    const auto [rows, columns] = equilibrate(data(matrices) + item * side * side, work);
    lu.factorise();
    // The product is a fraction and a power of two, so that it cannot overflow on the way.
    double fraction = lu.permutation_sign();
    double twos = 0;
    double smallest = 1;
    for (Int k = 0; k < side; ++k) {
      int exponent = 0;
      fraction = std::frexp(fraction * work(k, k), &exponent);
      twos += exponent - std::ilogb(rows[k]) - std::ilogb(columns[k]);
      smallest = std::min(smallest, std::abs(work(k, k)));
      if (work(k, k) == 0) work(k, k) = 1;
    }
    data(determinants)[item] = std::ldexp(fraction, static_cast<int>(std::clamp(twos, -1e4, 1e4)));
    data(signs)[item] = fraction == 0 ? 0 : std::isnan(fraction) ? NAN : std::copysign(1, fraction);
    data(log_magnitudes)[item] = std::log(2 * std::abs(fraction)) + (twos - 1) * std::log(2.0);
    data(smallest_pivots)[item] = smallest;
    if (!inverts) continue;
    const HostBlock inverse{data(inverses) + item * side * side, side, side, side};
    for (Int i = 0; i < side; ++i) inverse(i, i) = rows[i];
    lu.solve(inverse, false);
    for (Int i = 0; i < side; ++i) Eigen::Map<HostVector>(&inverse(i, 0), side) *= columns[i];
  }
}

void Elimination::by_steps(const Array& matrices, bool inverts) {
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
  smallest_pivots = signs = determinants;
  log_magnitudes = compute::zeros({count, 1, 1}, float64, device);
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
    const Array term = prim::where(compute::compare(CompareOp::Equal, best, k), factor, -factor);
    determinants = determinants * term;
    const Array is_nan = compute::compare(CompareOp::NotEqual, term, term);
    // The sum turns -0 into 0.
    signs = signs * compute::where(is_nan, term, compute::unary(UnaryOp::Sign, term)) + 0;
    log_magnitudes = log_magnitudes + compute::unary(UnaryOp::Log, absolute(term));
    smallest_pivots = prim::binary(BinaryOp::Minimum, smallest_pivots, absolute(pivot));
    work = work.sliced(2, 1, work.size(2) - 1);
    const Array pivot_row = work.sliced(1, k, 1) / nonzero_or_one(pivot);
    work = prim::where(is_own, pivot_row, work - column * pivot_row);
  }
  if (inverts) inverses = work / column_scales.transposed();
}

}  // namespace sievegrad::detail
