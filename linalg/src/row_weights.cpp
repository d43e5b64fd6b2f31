#include "row_weights.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>

#include <cmath>

namespace sievegrad::detail {

Array product_by_items(const Pattern& matrix, const Array& values, const Array& x) {
  const Array stacked = compute::reshape(x, {matrix.rows(), x.size(2)});
  return compute::reshape(compute::spmm(matrix, values, stacked, {}), x.shape());
}

Array nonzero_or_one(const Array& x) {
  return prim::where(compute::compare(CompareOp::Equal, x, 0), 1, x);
}

std::array<RowWeights, 2> row_weights(const Pattern& matrix, const Array& sizes,
                                      const Array& diagonal) {
  const auto reciprocal_sums = [&](const Pattern& pattern, const Array& scales) {
    return compute::unary(UnaryOp::Reciprocal,
                          nonzero_or_one(product_by_items(pattern, sizes, scales)));
  };
  const Array ones = compute::full(diagonal.shape(), 1, float64, diagonal.device());
  const Array plain_rows = reciprocal_sums(matrix, ones);
  const Array plain_columns = reciprocal_sums(matrix.transposed(), ones);

  // Sinkhorn's iteration converges slowly, so it takes one step from each of three starts. They
  // undo a scaling of the rows, of the columns, and of both alike. The step that leaves the
  // largest product of scales has come nearest.
  const Array starts = compute::concat(
      {ones, plain_columns, compute::unary(UnaryOp::Rsqrt, nonzero_or_one(diagonal))}, 2);
  const Array rows = reciprocal_sums(matrix, starts);
  const Array columns = reciprocal_sums(matrix.transposed(), rows);
  const Array logs =
      prim::sum(compute::unary(UnaryOp::Log, rows) + compute::unary(UnaryOp::Log, columns), 1);
  const Array scores =
      prim::where(compute::compare(CompareOp::Less, logs, INFINITY), logs, -INFINITY);
  const Array is_best = prim::compare(CompareOp::Equal, compute::iota(3, diagonal.device()),
                                      compute::arg_reduce(ReduceOp::Max, scores, 2));
  const auto best = [&](const Array& x) { return prim::sum(prim::where(is_best, x, 0), 2); };
  return {{{plain_rows, best(rows)}, {plain_columns, best(columns)}}};
}

Array relative_to(const Array& b, const Array& weights) {
  // Dividing by the largest element first keeps the squares from overflowing or vanishing.
  const Array largest = prim::reduce(ReduceOp::Max, prim::unary(UnaryOp::Abs, b * weights), 1);
  const Array bounded = weights / nonzero_or_one(largest);
  const Array weighted = b * bounded;
  return bounded / prim::unary(UnaryOp::Sqrt, nonzero_or_one(prim::sum(weighted * weighted, 1)));
}

}  // namespace sievegrad::detail
