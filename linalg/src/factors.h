#pragma once

// Eigen's factorisations of one square matrix with finite entries.

#include "refinement.h"

namespace sievegrad::detail {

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

}  // namespace sievegrad::detail
