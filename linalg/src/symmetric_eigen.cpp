#include "symmetric_eigen.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/linalg/solve.h>

#include <Eigen/Eigenvalues>

namespace sievegrad::detail {

DenseEigenpairs symmetric_eigenpairs(const Eigen::MatrixXd& matrix) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(matrix);
  if (solver.info() != Eigen::Success)
    fail<linalg::LinAlgError>("the matrix's entries overflow float64. Scale it down.");
  return {solver.eigenvalues(), solver.eigenvectors()};
}

Eigen::VectorXd Tridiagonal::eigenvalues() const {
  const Eigen::Index side = std::ssize(diagonal);
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(side, side);
  for (Eigen::Index i = 0; i < side; ++i) {
    matrix(i, i) = diagonal[i];
    if (i > 0) matrix(i, i - 1) = beside[i - 1];
  }
  return symmetric_eigenpairs(matrix).values;
}

}  // namespace sievegrad::detail
