#pragma once

// Eigenvalues of small dense matrices. Eigen's solver is slow to compile, so this hides it.

#include <Eigen/Core>
#include <vector>

namespace sievegrad::detail {

struct DenseEigenpairs {
  Eigen::VectorXd values;  ///< Ascending.
  Eigen::MatrixXd vectors;
};

/// Reads the lower triangle.
DenseEigenpairs symmetric_eigenpairs(const Eigen::MatrixXd& matrix);

/// The matrix that Lanczos's recurrence builds, whose eigenvalues are the Ritz values.
struct Tridiagonal {
  void add(double alpha, double beta) {
    diagonal.push_back(alpha);
    beside.push_back(beta);
  }
  Eigen::VectorXd eigenvalues() const;

  std::vector<double> diagonal;
  std::vector<double> beside;  ///< The last one lies outside the matrix.
};

}  // namespace sievegrad::detail
