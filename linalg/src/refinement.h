#pragma once

#include "factors.h"

namespace sievegrad::detail {

/// Iterative refinement and condition estimation for a factorised matrix. Rounding lets many
/// singular matrices be factorised, so a factorisation that succeeds does not show regularity.
class Refinement {
 public:
  Refinement(const SquareMatrix& matrix, SharedFactors factors);

  const SquareMatrix& matrix() const { return matrices_[0]; }
  const SharedFactors& factors() const { return factors_; }

  /// False if the matrix is singular in float64, or the factors are too inexact to solve with.
  bool is_usable() const { return is_usable_; }

  /// Overwrites each column with its solution, and lists those whose residual did not come down to
  /// rounding. Where a column is not finite, or its solution overflows, the result is not finite.
  std::vector<Int> solve(Eigen::Ref<HostColumns> x, bool transposed) const;

  /// Whether the matrix may have been singular before its entries were rounded to float32, so that
  /// those rounding errors determine the solution `x`.
  bool is_float32_noise(const Eigen::Ref<const HostVector>& x,
                        const Eigen::Ref<const HostVector>& b, bool transposed) const;

 private:
  /// The backward error of one column: the largest element of its residual, in two measures.
  struct Misfit {
    double componentwise = 0;  ///< Relative to the terms that were summed in its row.
    double normwise = 0;       ///< Relative to its row's size times the solution's.

    bool is_rounding() const { return componentwise <= 1e-13 && normwise <= 1e-14; }
  };
  struct Residuals : ScratchCopy<> {
    using ScratchCopy::ScratchCopy;
    std::vector<Misfit> misfits;
  };

  bool probe();
  double settled_condition(const SquareMatrix& uncertain) const;
  Residuals residuals_of(const ColumnsIn& x, const ColumnsIn& b, bool transposed, bool wide) const;
  double solution_size(const Eigen::Ref<const HostVector>& x, bool transposed) const;
  HostVector substituted(HostVector b, bool transposed) const;
  HostVector random_solution(bool transposed) const;

  // Each pair is of A, and of its transpose.
  std::array<SquareMatrix, 2> matrices_;
  SharedFactors factors_;
  std::array<HostVector, 2> row_sizes_;
  std::array<HostVector, 2> balanced_row_sizes_;  ///< With the columns scaled.
  double condition_ = 0;                          ///< An estimate that errs on the high side.
  /// Substitution alone leaves few correct digits, although its residual may be small.
  bool is_delicate_ = false;
  bool is_usable_ = false;
};

}  // namespace sievegrad::detail
