#pragma once

// Factorisations of one square matrix with finite entries. Nothing here checks a solution.

#include <array>
#include <memory>

#include "square_matrix.h"

namespace sievegrad::detail {

struct LogDeterminant {
  double sign = 0;
  double log_magnitude = -HUGE_VAL;
};

/// The step of the elimination at which each row and each column is the pivot's.
struct PivotSteps {
  std::vector<int> rows;
  std::vector<int> columns;
};

/// A factorisation of one matrix A.
class Factors {
 public:
  Factors() = default;
  Factors(const Factors&) = delete;
  Factors& operator=(const Factors&) = delete;
  virtual ~Factors() = default;

  /// Overwrites the columns with the solutions for A, or for its transpose.
  virtual void substitute(Eigen::Ref<HostColumns> x, bool transposed) const = 0;
  virtual LogDeterminant log_determinant() const = 0;
  virtual PivotSteps pivot_steps() const = 0;
  /// Null unless these are Cholesky's, whose tree lists the entries in the order of A's values.
  virtual const FrontalFactors* cholesky() const { return nullptr; }

  /// Multipliers for A's rows, and for its columns, that bring them to one size.
  std::array<HostVector, 2> scales;
  /// The factors are those of another matrix, which differs from A by more than rounding.
  bool is_approximate = false;
  bool is_exactly_symmetric = false;
};

/// Null if the factorisation broke down.
using SharedFactors = std::shared_ptr<const Factors>;

/// Powers of two near the reciprocals, so that scaling rounds nothing.
HostVector reciprocal_powers(const HostVector& sizes);

enum class Pivoting : std::uint8_t {
  Rows,     ///< Takes the same pivots however the rows are scaled.
  Columns,  ///< The same for the columns.
};

SharedFactors lu_factors(const SquareMatrix& matrix, Pivoting pivoting);

/// What Cholesky needs to know of a sparse matrix beforehand.
struct Symmetry {
  explicit Symmetry(const SquareMatrix& matrix);

  bool is_within_rounding() const { return asymmetry <= 2e-15; }

  HostVector diagonal;
  HostVector scales;
  double asymmetry = 0;  ///< About the largest |a_ij - a_ji| / sqrt(|a_ii a_jj|).
  Int row = 0;           ///< Where that is.
};

/// Of the symmetric part of a sparse matrix. They break down unless that is positive definite.
SharedFactors cholesky_factors(const SquareMatrix& matrix, const Symmetry& symmetry);

}  // namespace sievegrad::detail
