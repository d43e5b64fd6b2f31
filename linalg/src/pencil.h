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

/// How nearly a vector with x^T M x = 1 is an eigenvector.
struct PairQuality {
  /// Whether the residual is at most that share of the pair's own terms.
  bool is_within(double share) const { return residual <= share * size; }

  double value;      ///< Rayleigh's quotient.
  double magnitude;  ///< |x|^T |A| |x|, which sets the rounding of the value.
  double size;       ///< |value| + magnitude + the pencil's small entry.
  double residual;   ///< The worst row's, relative to its terms in |A| |x|, times `size`.
};

/// Both matrices are symmetric and compressed. A has entries of at most about 1, and M a diagonal
/// of ones.
struct Pencil {
  Eigen::Index side() const { return a.rows(); }
  bool has_mass() const { return m.rows() > 0; }
  // A symmetric matrix is its own transpose, and Eigen multiplies by that in plain dot products.
  HostVector a_times(const HostVector& x) const { return a.transpose() * x; }
  HostVector m_times(const HostVector& x) const {
    return has_mass() ? HostVector(m.transpose() * x) : x;
  }
  /// In the norm of M.
  double length(const HostVector& x) const {
    return std::sqrt(has_mass() ? x.dot(m_times(x)) : x.squaredNorm());
  }
  PairQuality quality_of(const HostVector& x) const;

  Pattern pattern;  ///< The caller's for A, whose plans keep the analysis of Cholesky.
  HostMatrix a;
  HostMatrix m;            ///< Without rows, it stands for the identity.
  double small_entry = 1;  ///< See `small_entry_of`.
};

/// The size of the smallest row that is not zero. It sets tolerances, since huge penalty entries in
/// other rows leave it alone. A row's size is that of its diagonal entry, or else of its largest.
double small_entry_of(const HostMatrix& matrix);

struct PencilEigenpairs {
  HostVector values;  ///< Ascending.
  Eigen::MatrixXd vectors;
  /// The x with V^T M x = 0 for which (A - value M) x - g lies in the span of M V. Nothing, if
  /// another eigenvalue is within `resolution` of `value` and g has a part along its vector.
  std::function<std::optional<HostVector>(const HostVector& g, double value, double resolution)>
      solve_outside;
};

/// Nothing, if the entries differ so much in size that the dense method spoils a pair.
std::optional<PencilEigenpairs> smallest_of_all_eigenpairs(const Pencil& pencil, Eigen::Index k);
/// By Lanczos's method on (A - shift M)^-1 M, or where factors are dear, at first on A itself.
PencilEigenpairs smallest_by_shift_invert(const std::shared_ptr<const Pencil>& pencil,
                                          Eigen::Index k);

/// Overwrites a right-hand side with its solution.
using Substitution = std::function<void(HostVector&)>;

/// Solves by L D L^T. It is empty unless the matrix has just that many negative eigenvalues.
Substitution indefinite_substitution(const HostMatrix& matrix, Eigen::Index negatives);

/// A - shift M with its factors. Their negative pivots count the eigenvalues below the shift
/// (Sylvester's law of inertia), which shows that none of those has been missed.
class ShiftedPencil {
 public:
  /// Finds a shift below every eigenvalue. It refuses an M that is not positive definite.
  explicit ShiftedPencil(const Pencil& pencil);

  /// For a pencil without M. In place of a solve it multiplies by top - A, for a top above every
  /// eigenvalue. That orders them as the inverse does, but leaves far smaller gaps.
  static ShiftedPencil without_factors(const Pencil& pencil);

  double shift() const { return shift_; }
  bool has_factors() const { return !top_; }
  void solve(HostVector& b) const { substitute_(b); }
  /// What `solve` multiplies the vector of an eigenvalue by.
  double growth_at(double value) const { return top_ ? *top_ - value : 1 / (value - shift_); }
  /// Moves to `shift`, unless that would pass an eigenvalue that is not among the `known`.
  bool try_shift(const Pencil& pencil, double shift, std::span<const double> known = {});

 private:
  ShiftedPencil() = default;

  double shift_ = 0;
  std::optional<double> top_;
  Substitution substitute_;
};

/// How many steps of Lanczos's method on A take as long as a factorisation. It is zero where that
/// is less than `fewest`.
double steps_per_factorisation(const Pencil& pencil, Eigen::Index basis, double fewest);

[[noreturn]] void refuse_indefinite_mass();

}  // namespace sievegrad::detail
