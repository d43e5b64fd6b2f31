// L D L^T without pivoting. By Sylvester's law, D has the signs of the matrix's eigenvalues.

#include <sievegrad/core/detail/interrupt.h>

#include <Eigen/SparseCholesky>

#include "pencil.h"

namespace sievegrad::detail {

Substitution indefinite_substitution(const HostMatrix& matrix, Eigen::Index negatives) {
  check_interrupt();
  const auto factors = std::make_shared<const Eigen::SimplicialLDLT<HostMatrix>>(matrix);
  if (factors->info() != Eigen::Success) return {};
  const HostVector pivots = factors->vectorD();
  if (!is_finite(pivots) || (pivots.array() < 0).count() != negatives) return {};
  return [factors, kept = std::make_shared<const HostMatrix>(matrix)](HostVector& b) {
    // A step of refinement makes up for the growth that small pivots cause.
    const HostVector x = factors->solve(b);
    const HostVector residual = b - kept->transpose() * x;
    b = factors->solve(residual);
    b += x;
  };
}

}  // namespace sievegrad::detail
