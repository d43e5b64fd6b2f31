#pragma once

// The eigenproblem A v = lambda M v on the host, and its smallest eigenpairs.

#include <functional>
#include <optional>

#include "factors.h"

namespace sievegrad::detail {

/// |A| |x|, or |A^T| |x|.
inline HostVector magnitude_product(const HostMatrix& a, const HostVector& x, bool transposed) {
  const HostVector sizes = x.cwiseAbs();
  return transposed ? HostVector(a.cwiseAbs().transpose() * sizes) : a.cwiseAbs() * sizes;
}

/// Both matrices are symmetric and compressed. A has entries of at most about 1, and M a diagonal
/// of ones.
struct Pencil {
  Eigen::Index side() const { return a.rows(); }
  bool has_mass() const { return m.rows() > 0; }
  // By the transposes, which are the same matrices, each element is one dot product.
  HostVector a_times(const HostVector& x) const { return a.transpose() * x; }
  HostVector m_times(const HostVector& x) const {
    return has_mass() ? HostVector(m.transpose() * x) : x;
  }
  /// The smallest magnitude on A's diagonal that is not zero, which no penalty inflates.
  double small_entry() const;

  Pattern pattern;  ///< The caller's for A, whose plans keep the analysis of Cholesky.
  HostMatrix a;
  HostMatrix m;  ///< Without rows, it stands for the identity.
};

struct PencilEigenpairs {
  HostVector values;  ///< Ascending.
  Eigen::MatrixXd vectors;
  /// The x with V^T M x = 0 for which (A - value M) x - g lies in the span of M V. Nothing, if
  /// another eigenvalue is within `resolution` of `value` and g has a part along its vector.
  std::function<std::optional<HostVector>(const HostVector& g, double value, double resolution)>
      solve_outside;
};

/// By Lanczos's method on (A - shift M)^-1 M, or for a small matrix from all its eigenpairs.
PencilEigenpairs smallest_eigenpairs(const std::shared_ptr<const Pencil>& pencil, Eigen::Index k);

/// A - shift M with its Cholesky factors, which exist only if the shift is below every eigenvalue.
class ShiftedPencil {
 public:
  /// Finds such a shift. It refuses an M that is not positive definite.
  explicit ShiftedPencil(const Pencil& pencil);

  double shift() const { return shift_; }
  HostVector solve(const HostVector& b) const;
  /// Moves the shift most of the way to `estimate`, which is at least the smallest eigenvalue.
  void approach(const Pencil& pencil, double estimate);

 private:
  bool try_shift(const Pencil& pencil, double shift);

  double shift_ = 0;
  SharedFactors factors_;
};

[[noreturn]] void refuse_indefinite_mass();

}  // namespace sievegrad::detail
