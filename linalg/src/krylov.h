#pragma once

// Krylov methods on the library's own kernels, so they run on every device. All columns of all
// items iterate together, as [items, rows, columns], each with scalars of its own.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>

#include <functional>

namespace sievegrad::detail {

inline Array dots(const Array& a, const Array& b) { return prim::sum(a * b, 1); }

inline Array weighted_squares(const Array& x, const Array& weights) {
  const Array weighted = x * weights;
  return dots(weighted, weighted);
}

/// 0 for a divisor of 0, so that a column which is solved exactly stays as it is.
inline Array ratio(const Array& a, const Array& b) {
  return prim::where(compute::compare(CompareOp::Equal, b, 0), 0, a / b);
}

/// One solve in progress.
struct KrylovRun {
  /// Notes which columns have converged, and returns the worst one's relative residual.
  double judge(const Array& squares);
  /// Counts a step, and says whether to take another. NaN ends the run.
  bool goes_on();

  std::function<Array(const Array&)> times;
  std::function<Array(const Array&)> preconditioned;
  double tolerance;
  Int limit;
  Array weights;  ///< Of the rows of each column, relative to its right-hand side.
  Array x;
  Array r{};
  /// 1 for each column that has yet to converge, else 0. Further steps could undo a solution.
  Array active{};
  Int steps = 0;
  /// Set by a method that knows that further steps would gain nothing.
  bool has_stalled = false;
};

// Each improves `x` until the residual `r`, which it updates, is small enough.
void conjugate_gradients(KrylovRun& run);
void bicgstab(KrylovRun& run);
/// The preconditioner must be symmetric and positive definite.
void minres(KrylovRun& run);
void gmres(KrylovRun& run, Int restart);

}  // namespace sievegrad::detail
