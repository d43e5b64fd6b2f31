#include "lanczos.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/linalg/solve.h>

#include "symmetric_eigen.h"

namespace sievegrad::detail {
namespace {

/// Of the residuals, relative to their values. What is left of the error changes erratically with
/// the matrix, so anything looser would spoil finite differences of the vectors.
constexpr double tolerance = 1e-14;

/// An orthonormal V, and H = V^T M T V. All that T V has outside V is `beta` times the next vector,
/// in its last column.
class KrylovBasis {
 public:
  KrylovBasis(const Pencil& pencil, const LanczosOperator& op, HostVector start,
              Eigen::Index capacity)
      : pencil_(pencil),
        op_(op),
        space_(pencil.side() * capacity),
        vectors_(space_.data(), pencil.side(), capacity),
        projected_(HostColumns::Zero(capacity, capacity)),
        next_(std::move(start)) {}

  Eigen::Index size() const { return size_; }

  void extend() {
    const Eigen::Index j = size_++;
    vectors_.col(j) = next_;
    if (pencil_.has_mass()) next_ = pencil_.m_times(next_);
    op_.apply(next_);
    // With the recurrence's two large terms gone, one pass over the basis is nearly always enough.
    if (j > 0) next_ -= projected_(j, j - 1) * vectors_.col(j - 1);
    double alpha = vectors_.col(j).dot(weighted_next());
    next_ -= alpha * vectors_.col(j);
    alpha += orthogonalise()[j];
    if (!std::isfinite(alpha + beta_))
      fail<linalg::LinAlgError>("the eigenvalues span more than float64 can. Scale the unknowns.");
    projected_(j, j) = alpha;
    if (size_ == op_.room) {
      beta_ = 0;
    } else if (beta_ > 0.5 * tolerance * std::abs(alpha)) {
      next_ *= 1 / beta_;
    } else {
      // T keeps this space to itself, so the search goes on in a new direction.
      next_ = op_.draw();
      orthogonalise();
      next_ /= std::exchange(beta_, 0);
    }
    if (size_ < vectors_.cols()) projected_(size_, j) = beta_;
  }

  /// The eigenpairs of H, descending.
  DenseEigenpairs ritz_pairs() const {
    const DenseEigenpairs pairs = symmetric_eigenpairs(projected_.topLeftCorner(size_, size_));
    return {pairs.values.reverse(), pairs.vectors.rowwise().reverse()};
  }

  Eigen::Index count_converged(const DenseEigenpairs& pairs, Eigen::Index most) const {
    Eigen::Index i = 0;
    while (i < most &&
           std::abs(beta_ * pairs.vectors(size_ - 1, i)) <= tolerance * std::abs(pairs.values[i]))
      ++i;
    return i;
  }

  /// Shrinks the basis to the first `kept` Ritz vectors.
  void restart(const DenseEigenpairs& pairs, Eigen::Index kept) {
    // So many rows at a time stay in the cache, and need no second basis.
    constexpr Eigen::Index height = 1024;
    const HostColumns negated = -pairs.vectors.leftCols(kept);
    HostColumns part(height, kept);
    for (Eigen::Index row = 0; kept > 0 && row < vectors_.rows(); row += height) {
      const Eigen::Index rows = std::min(height, vectors_.rows() - row);
      subtract_product(block_of(negated).transposed(),
                       block_of(vectors_.block(row, 0, rows, size_)).transposed(),
                       block_of(part.topRows(rows)).transposed(), {.overwrites = true});
      vectors_.block(row, 0, rows, kept) = part.topRows(rows);
    }
    projected_.setZero();
    projected_.diagonal().head(kept) = pairs.values.head(kept);
    if (kept < vectors_.cols())
      projected_.row(kept).head(kept) = beta_ * pairs.vectors.row(size_ - 1).head(kept);
    size_ = kept;
  }

  HostColumns vectors() const { return vectors_.leftCols(size_); }

 private:
  const HostVector& weighted_next() {
    if (!pencil_.has_mass()) return next_;
    weighted_ = pencil_.m_times(next_);
    return weighted_;
  }

  /// Takes the basis out of the next vector, and returns its parts. `beta_` is the length left.
  HostVector orthogonalise() {
    HostVector total = HostVector::Zero(size_);
    for (int pass = 0; pass < 3; ++pass) {
      const HostVector parts = dots(vectors_.leftCols(size_), weighted_next());
      subtract_combination(vectors_.leftCols(size_), parts, next_);
      total += parts;
      beta_ = pencil_.length(next_);
      // Only cancellation leaves enough rounding to call for another pass.
      if (parts.norm() <= 0.5 * beta_) break;
    }
    return total;
  }

  const Pencil& pencil_;
  const LanczosOperator& op_;
  HostBuffer<double> space_;
  Eigen::Map<HostColumns> vectors_;
  HostColumns projected_;  ///< The lower triangle of H.
  HostVector next_;
  HostVector weighted_;
  double beta_ = 0;
  Eigen::Index size_ = 0;
};

}  // namespace

HostVector dots(const ColumnsIn& vectors, const HostVector& x) {
  HostVector negated = HostVector::Zero(vectors.cols());
  subtract_product(block_of(vectors).transposed(), block_of(x), block_of(negated));
  return -negated;
}

void subtract_combination(const ColumnsIn& vectors, const HostVector& weights, HostVector& x) {
  subtract_product(block_of(vectors), block_of(weights), block_of(x));
}

RitzPairs largest_ritz_pairs(const Pencil& pencil, const LanczosOperator& op,
                             const HostVector& start, LanczosLimits limits) {
  const Eigen::Index capacity = std::min(limits.basis, op.room);
  // Where a step costs far more than the eigenpairs of H do, each one may be the last.
  const bool checks_each_step = pencil.side() > 20 * capacity * capacity;
  KrylovBasis basis(pencil, op, start, capacity);
  while (true) {
    basis.extend();
    const bool is_full = basis.size() == capacity;
    if (!is_full && !(checks_each_step && basis.size() > limits.count)) continue;
    const DenseEigenpairs pairs = basis.ritz_pairs();
    const Eigen::Index converged = basis.count_converged(pairs, limits.count);
    if (converged == limits.count || (is_full && limits.restarts-- == 0)) {
      basis.restart(pairs, converged);
      return {pairs.values.head(converged), basis.vectors()};
    }
    if (is_full) basis.restart(pairs, limits.count + (capacity - limits.count) / 3);
  }
}

}  // namespace sievegrad::detail
