#include "lanczos.h"

#include <Spectra/SymEigsBase.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/linalg/solve.h>

namespace sievegrad::detail {

/// Of the residuals, relative to their values. What is left of the error changes erratically with
/// the matrix, so anything looser would spoil finite differences of the vectors.
constexpr double lanczos_tolerance = 1e-14;

/// T, in the form that Spectra calls.
struct SpectraOperator {
  using Scalar = double;

  Eigen::Index rows() const { return pencil.side(); }

  const Pencil& pencil;
  const LanczosOperator& op;
  double scale;  ///< Brings T to about 1, which Spectra's thresholds take for granted.
};

}  // namespace sievegrad::detail

/// Spectra takes its inner products from this class. Ours run on the tuned kernels, where Eigen's
/// would be held to the instructions that every processor has.
template <>
class Spectra::ArnoldiOp<double, sievegrad::detail::SpectraOperator, sievegrad::detail::Pencil> {
  using Vector = sievegrad::detail::HostVector;

 public:
  ArnoldiOp(const sievegrad::detail::SpectraOperator& t, const sievegrad::detail::Pencil& /*same*/)
      : t_(t) {}

  Eigen::Index rows() const { return t_.rows(); }
  double inner_product(const Eigen::Ref<const Vector>& x, const Eigen::Ref<const Vector>& y) const {
    return t_.pencil.has_mass() ? x.dot(t_.pencil.m_times(y)) : x.dot(y);
  }
  double norm(const Eigen::Ref<const Vector>& x) const {
    return latest_norm_ = std::sqrt(inner_product(x, x));
  }
  void trans_product(const sievegrad::detail::ColumnsIn& basis, const Vector& y,
                     Eigen::Ref<Vector> products) const {
    products = t_.pencil.has_mass() ? sievegrad::detail::dots(basis, t_.pencil.m_times(y))
                                    : sievegrad::detail::dots(basis, y);
    // Spectra would orthogonalise again for a single rounding, with two more passes over the basis.
    if (products.cwiseAbs().maxCoeff() <= sievegrad::detail::lanczos_tolerance * latest_norm_)
      products.setZero();
  }
  void perform_op(const double* in, double* out) const {
    image_ = Vector::Map(in, rows());
    if (t_.pencil.has_mass()) image_ = t_.pencil.m_times(image_);
    t_.op.apply(image_);
    Vector::Map(out, rows()) = image_ * t_.scale;
    if (!std::isfinite(Vector::Map(out, rows()).sum())) {
      sievegrad::detail::fail<sievegrad::linalg::LinAlgError>(
          "the eigenvalues span more than float64 can. Scale the unknowns.");
    }
  }

 private:
  const sievegrad::detail::SpectraOperator& t_;
  mutable Vector image_;
  mutable double latest_norm_ = 0;  ///< Spectra measures a vector just before its products.
};

/// A restart replaces the basis V with the first columns of V Q. Spectra would read the whole basis
/// for each of those, where one matrix product reads it once.
template <>
void Spectra::Arnoldi<double,
                      Spectra::ArnoldiOp<double, sievegrad::detail::SpectraOperator,
                                         sievegrad::detail::Pencil>>::compress_V(const Matrix& q) {
  using sievegrad::detail::block_of;
  constexpr Index most_rows = 512;  // Their part of both bases stays in the cache.
  const Index kept = m_k + 1;
  const Matrix negated = -q.leftCols(kept);
  Matrix product(most_rows, kept);
  for (Index row = 0; row < m_n; row += most_rows) {
    const Index rows = std::min(most_rows, m_n - row);
    subtract_product(block_of(negated).transposed(),
                     block_of(m_fac_V.middleRows(row, rows)).transposed(),
                     block_of(product.topRows(rows)).transposed(), {.overwrites = true});
    m_fac_V.block(row, 0, rows, kept) = product.topRows(rows);
  }
  // This is the residual of the shortened factorisation (Sorensen, 1992).
  m_fac_f = q(m_m - 1, m_k - 1) * m_fac_f + m_fac_H(m_k, m_k - 1) * m_fac_V.col(m_k);
  m_beta = m_op.norm(m_fac_f);
}

namespace sievegrad::detail {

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
  HostVector image = pencil.m_times(start);
  op.apply(image);
  const double growth = pencil.length(image);
  const Eigen::Index basis = std::min(limits.basis, op.room);
  if (basis == 1) return {HostVector::Constant(1, growth), start};
  SpectraOperator t{pencil, op, 1 / growth};
  Spectra::SymEigsBase<SpectraOperator, Pencil> solver(t, pencil, std::min(limits.count, basis - 1),
                                                       basis);
  solver.init(image.data());
  solver.compute(Spectra::SortRule::LargestAlge, limits.restarts + 1, lanczos_tolerance);
  return {solver.eigenvalues() * growth, solver.eigenvectors()};
}

}  // namespace sievegrad::detail
