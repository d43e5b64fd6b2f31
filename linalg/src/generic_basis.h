#pragma once

#include <Eigen/Core>

namespace sievegrad::detail {

/// Reflects the basis of a repeated eigenvalue in a direction without symmetry. A basis such as the
/// identity's could give a loss of V f(w) V^T equal dw by chance, and so hide it from the gradient.
template <class Columns>
void make_generic(Columns basis) {
  const Eigen::VectorXd normal = Eigen::VectorXd::LinSpaced(basis.cols(), 2, basis.cols() + 1)
                                     .array()
                                     .log()
                                     .matrix()
                                     .normalized();
  const Eigen::VectorXd along = 2 * (basis * normal);
  basis.noalias() -= along * normal.transpose();
}

}  // namespace sievegrad::detail
