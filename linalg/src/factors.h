#pragma once

// Eigen's factorisations of one square matrix with finite entries, and how their solves are judged.

#include <Eigen/SparseCore>
#include <array>
#include <functional>
#include <memory>
#include <optional>

namespace sievegrad::detail {

using HostMatrix = Eigen::SparseMatrix<double>;
using HostVector = Eigen::VectorXd;

/// A factorisation of one matrix A.
struct Factors {
  /// Multipliers for A's rows, and for its columns, that bring them to one size.
  std::array<HostVector, 2> scales;
  /// Solves with A or its transpose, unchecked. Empty if the factorisation broke down.
  std::function<HostVector(const HostVector& b, bool transposed)> substitute{};
  /// The factors are those of another matrix, which differs from A by more than rounding.
  bool is_approximate = false;
};

enum class Pivoting : std::uint8_t {
  Rows,     ///< Takes the same pivots however the rows are scaled.
  Columns,  ///< The same for the columns.
};

Factors lu_factors(const HostMatrix& matrix, Pivoting pivoting);

/// The largest |a_ij - a_ji| / sqrt(|a_ii a_jj|), and its row.
struct Asymmetry {
  double size = 0;
  Eigen::Index row = 0;
};

/// Of the symmetric part of the matrix. They break down unless that is positive definite.
Factors cholesky_factors(const HostMatrix& matrix, Asymmetry& asymmetry);

/// |A| |x|, or |A^T| |x|.
HostVector magnitude_product(const HostMatrix& matrix, const HostVector& x, bool transposed);

/// Iterative refinement and condition estimation around factors, which prove nothing by
/// themselves: Eigen reports success on many singular matrices.
class Refinement {
 public:
  Refinement(std::shared_ptr<const HostMatrix> matrix, Factors factors);

  const std::shared_ptr<const HostMatrix>& matrix() const { return matrix_; }

  /// False if the matrix is singular in float64, or the factors are too inexact to solve with.
  bool is_usable() const { return is_usable_; }

  /// Nothing if the residual does not come down to rounding. Where `b` is not finite, or the
  /// solution overflows, the result is not finite.
  std::optional<HostVector> solve(const HostVector& b, bool transposed) const;

  /// Whether the matrix may have been singular before its entries were rounded to float32, and
  /// the solution `x` is made of that rounding.
  bool is_float32_noise(const HostVector& x, const HostVector& b, bool transposed) const;

 private:
  struct Residual {
    HostVector values;
    double componentwise;  ///< The largest, relative to the terms that were summed in its row.
    double normwise;       ///< The largest, relative to its row's size times the solution's.
  };

  bool probe();
  double settled_condition(const HostMatrix& uncertain) const;
  Residual residual_of(const HostVector& x, const HostVector& b, bool transposed, bool wide) const;
  double solution_size(const HostVector& x, bool transposed) const;
  HostVector random_solution(bool transposed) const;

  std::shared_ptr<const HostMatrix> matrix_;
  Factors factors_;
  // Of A, and of its transpose.
  std::array<HostVector, 2> row_sizes_;
  std::array<HostVector, 2> balanced_row_sizes_;  ///< With the columns scaled.
  double condition_ = 0;                          ///< An estimate that errs on the high side.
  /// Substitution alone leaves few correct digits, although its residual may be small.
  bool is_delicate_ = false;
  bool is_usable_ = false;
};

}  // namespace sievegrad::detail
