#include "eigenproblem.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>

#include "generic_basis.h"

namespace sievegrad::detail {
namespace {

using RowMajorMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

HostMatrix symmetric_part(const CsrMatrix& matrix, std::string_view name) {
  // This much is let through, so that gradcheck may change one entry at a time.
  constexpr double most_asymmetry = 1e-3;
  const CsrView rows(matrix);
  const HostMatrix given = Eigen::Map<const HostMatrix>(
      rows.rows, rows.rows, matrix.pattern.stored(), rows.offsets, rows.columns, rows.values);
  if (!given.coeffs().allFinite()) fail<linalg::LinAlgError>("{} holds NaN or infinity.", name);
  const HostMatrix skew = given - HostMatrix(given.transpose());
  if ((skew.coeffs() == 0).all()) return given;

  const HostVector ones = HostVector::Ones(rows.rows);
  const HostVector sums =
      (magnitude_product(given, ones, false) + magnitude_product(given, ones, true)) / 2;
  const HostVector roots = sums.cwiseSqrt();
  for (int j = 0; j < rows.rows; ++j) {
    for (HostMatrix::InnerIterator entry(skew, j); entry; ++entry) {
      if (std::abs(entry.value()) <= most_asymmetry * roots[j] * roots[entry.row()]) continue;
      fail<linalg::LinAlgError>(
          "{0} is not symmetric: row {1} differs from column {1}. Store both triangles, or pass "
          "({0} + {0}.T) / 2.",
          name, j);
    }
  }
  return given - 0.5 * skew;
}

void scale_both_sides(HostMatrix& matrix, const HostVector& scales) {
  for (Eigen::Index j = 0; j < matrix.cols(); ++j) {
    for (HostMatrix::InnerIterator entry(matrix, j); entry; ++entry)
      entry.valueRef() *= scales[j] * scales[entry.row()];
  }
}

/// The sign is open. A fixed rule keeps it as it is under small changes of the matrices. The
/// weights are uneven, since a symmetric problem has vectors that sum to zero.
void choose_sign(Eigen::Ref<HostVector> vector) {
  double tilt = 0;
  for (Int row = 0; row < vector.size(); ++row)
    tilt += vector[row] * (1 + static_cast<std::uint32_t>(row * 2654435761) * 0x1p-32);
  if (tilt < 0) vector = -vector;
}

}  // namespace

Eigenproblem::Eigenproblem(const CsrMatrix& a, const std::optional<CsrMatrix>& m, Int k,
                           linalg::Which which)
    : scales_(HostVector::Ones(a.rows())) {
  const auto pencil = std::make_shared<Pencil>();
  pencil->pattern = a.pattern;
  symmetric_part(a, "A").swap(pencil->a);
  if (m) {
    symmetric_part(*m, "M").swap(pencil->m);
    const HostVector diagonal = pencil->m.diagonal();
    if (!(diagonal.minCoeff() > 0)) refuse_indefinite_mass();
    scales_ = diagonal.cwiseSqrt().cwiseInverse();
    scale_both_sides(pencil->a, scales_);
    scale_both_sides(pencil->m, scales_);
  }
  const double largest = pencil->a.nonZeros() == 0 ? 0 : pencil->a.coeffs().abs().maxCoeff();
  if (!std::isfinite(largest))
    fail<linalg::LinAlgError>("the eigenvalues overflow float64. Scale A down, or M up.");
  if (largest > 0) unit_ = std::ldexp(1.0, std::ilogb(largest));
  if (which == linalg::Which::LargestAlgebraic) unit_ = -unit_;
  pencil->a /= unit_;
  pencil->small_entry = small_entry_of(pencil->a);
  std::optional<PencilEigenpairs> dense;
  if (pencil->side() <= 3 * k + 30) dense = smallest_of_all_eigenpairs(*pencil, k);
  found_ = dense ? std::move(*dense) : smallest_by_shift_invert(pencil, k);

  values_.resize(k);
  magnitudes_.resize(k);
  for (Int i = 0; i < k; ++i) {
    const double magnitude = pencil->quality_of(found_.vectors.col(ascending(i))).magnitude;
    values_[i] = found_.values[ascending(i)] * unit_;
    magnitudes_[i] = std::abs(unit_) * std::max(pencil->small_entry, magnitude);
  }
  resolutions_ = 1e-11 * values_.cwiseAbs() + 1e-14 * magnitudes_;
  group_repeats();
  for (auto vector : found_.vectors.colwise()) choose_sign(vector);
}

void Eigenproblem::group_repeats() {
  const Int k = values_.size();
  for (Int first = 0, end = 1; first < k; first = end++) {
    while (end < k &&
           values_[end] - values_[end - 1] <= std::max(resolutions_[end], resolutions_[end - 1]))
      ++end;
    clusters_.resize(end, first);
    const Int count = end - first;
    if (count == 1) continue;
    make_generic(found_.vectors.middleCols(std::min(ascending(first), ascending(end - 1)), count));
    // Copies that only rounding parts become equal, so a symmetric loss gives them equal slopes.
    auto copies = values_.segment(first, count);
    const double lowest = copies[0];
    if (copies[count - 1] - lowest <= 2e-15 * magnitudes_.segment(first, count).minCoeff())
      copies.setConstant(lowest + (copies.array() - lowest).mean());
  }
}

bool Eigenproblem::are_close(Int i, Int j, double epsilon) const {
  const double size = std::max(std::abs(values_[i]), std::abs(values_[j]));
  return are_repeated(i, j) || std::abs(values_[i] - values_[j]) <= 1e3 * epsilon * size ||
         size <= epsilon * std::max(magnitudes_[i], magnitudes_[j]);
}

Array Eigenproblem::values() const {
  return compute::from_host(values_.data(), values_.size(), float64, cpu);
}

Array Eigenproblem::vectors() const {
  const Int k = values_.size();
  Array result = compute::empty({scales_.size(), k}, float64, cpu);
  auto* out = result.view().as<double>();
  for (Int row = 0; row < scales_.size(); ++row) {
    for (Int i = 0; i < k; ++i) *out++ = found_.vectors(row, ascending(i)) * scales_[row];
  }
  return result;
}

Array Eigenproblem::solve_outside(const Array& g, Unsolvable unsolvable) const {
  Array result = compute::clone(g.alias());
  Eigen::Map<RowMajorMatrix> columns(result.view().as<double>(), g.size(0), g.size(1));
  for (Int i = 0; i < g.size(1); ++i) {
    const HostVector given = columns.col(i).cwiseProduct(scales_);
    const double size = given.allFinite() ? given.cwiseAbs().maxCoeff() : NAN;
    if (!(size > 0)) {
      columns.col(i).setConstant(size);
      continue;
    }
    const auto x = found_.solve_outside(given / size, found_.values[ascending(i)],
                                        resolutions_[i] / std::abs(unit_));
    if (!x && unsolvable == Unsolvable::GivesNan) {
      columns.col(i).setConstant(NAN);
      continue;
    }
    if (!x) {
      fail<linalg::LinAlgError>(
          "eigenvalue {} is repeated beyond the {} that were asked for, so its vector has no "
          "gradient. Choose a k that takes every copy, or use the values alone.",
          i, g.size(1));
    }
    columns.col(i) = x->cwiseProduct(scales_) * (size / unit_);
  }
  return result;
}

}  // namespace sievegrad::detail
