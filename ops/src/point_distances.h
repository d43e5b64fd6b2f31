#pragma once

// What `cdist` does with the differences of strided points and of sparse ones.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>

#include <cmath>

namespace sievegrad::detail {

/// The p-norm of each pair's `gaps`. `reduce` takes Sum or Max, and a term for each gap.
inline Array gap_norms(const Array& gaps, double p,
                       const std::function<Array(ReduceOp, const Array&)>& reduce) {
  if (p == 2) return prim::unary(UnaryOp::Sqrt, reduce(ReduceOp::Sum, gaps * gaps));
  const Array sizes = prim::unary(UnaryOp::Abs, gaps);
  if (p == 1) return reduce(ReduceOp::Sum, sizes);
  if (p == HUGE_VAL) return reduce(ReduceOp::Max, sizes);
  if (p == 0)
    return reduce(ReduceOp::Sum,
                  prim::where(compute::compare(CompareOp::Less, 0, sizes), 1, sizes));
  return prim::binary(BinaryOp::Pow, reduce(ReduceOp::Sum, prim::binary(BinaryOp::Pow, sizes, p)),
                      1 / p);
}

/// The derivatives of those `norms`, which broadcast to the gaps, in their `gaps`.
inline Array gap_slopes(const Array& gaps, const Array& norms, double p) {
  if (p == 0) return compute::constant_like(gaps, 0);
  const auto divisor = [&] {
    return selected(compute::compare(CompareOp::NotEqual, norms, 0), norms, 1);
  };
  if (p == 2) return gaps / divisor();
  Array signs = compute::unary(UnaryOp::Sign, gaps);
  if (p == 1) return signs;
  const Array sizes = prim::unary(UnaryOp::Abs, gaps);
  if (p == HUGE_VAL) return selected(prim::compare(CompareOp::Equal, sizes, norms), signs);
  const Array shares =
      selected(compute::compare(CompareOp::NotEqual, gaps, 0), sizes / divisor(), 1);
  return signs * prim::binary(BinaryOp::Pow, shares, p - 1);
}

/// `cdist` by differences, for checked points of which at least one side is sparse.
Tensor sparse_distances(const Tensor& a, const Tensor& b, double p);

}  // namespace sievegrad::detail
