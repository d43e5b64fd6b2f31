#include "pencil.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/solve.h>
#include <sievegrad/pattern/detail/keys.h>

namespace sievegrad::detail {
namespace {

/// No eigenvalue of a symmetric matrix lies below this.
double gershgorin_floor(const HostMatrix& matrix) {
  double lowest = INFINITY;
  for (Eigen::Index j = 0; j < matrix.cols(); ++j) {
    double edge = 0;
    for (HostMatrix::InnerIterator entry(matrix, j); entry; ++entry)
      edge += entry.row() == j ? entry.value() : -std::abs(entry.value());
    lowest = std::min(lowest, edge);
  }
  return lowest;
}

/// The pattern of a symmetric matrix, which is `likely` itself if that has the same entries.
Pattern symmetric_pattern(const HostMatrix& matrix, const Pattern& likely) {
  const std::span offsets(matrix.outerIndexPtr(), matrix.cols() + 1);
  const std::span indices(matrix.innerIndexPtr(), matrix.nonZeros());
  const auto holds = [](const Array& list, std::span<const int> wanted) {
    return std::ranges::equal(std::span(list.view().as<int>(), list.numel()), wanted);
  };
  if (holds(likely.structure().offsets, offsets) && holds(likely.structure().indices, indices))
    return likely;
  return pattern_from_rows(compute::from_host(offsets.data(), std::ssize(offsets), int32, cpu),
                           compute::from_host(indices.data(), std::ssize(indices), int32, cpu),
                           {sparse_csr, {matrix.rows(), matrix.cols()}});
}

/// Null unless the matrix is positive definite.
SharedFactors definite_factors(const HostMatrix& matrix, const Pattern& likely) {
  check_interrupt();
  const Array values = compute::from_host(matrix.valuePtr(), matrix.nonZeros(), float64, cpu);
  const SquareMatrix square(symmetric_pattern(matrix, likely), values, matrix.rows(), 0);
  return cholesky_factors(square, Symmetry(square));
}

}  // namespace

void refuse_indefinite_mass() {
  fail<linalg::LinAlgError>(
      "M is not positive definite. Remove the unknowns without mass, or add to its diagonal.");
}

double Pencil::small_entry() const {
  double smallest = 1;
  for (const double entry : HostVector(a.diagonal())) {
    if (entry != 0) smallest = std::min(smallest, std::abs(entry));
  }
  return smallest;
}

ShiftedPencil::ShiftedPencil(const Pencil& pencil) {
  if (pencil.has_mass() && gershgorin_floor(pencil.m) < 1e-8 &&
      !definite_factors(pencil.m, pencil.pattern)) {
    refuse_indefinite_mass();
  }
  // Most matrices are semidefinite. A shift just below zero serves the singular ones too.
  const double margin = 1e-12 * pencil.small_entry();
  const double bound = gershgorin_floor(pencil.a);
  const bool bound_is_better = bound > 0 && !pencil.has_mass();
  if (!bound_is_better && pencil.a.diagonal().minCoeff() >= 0 && try_shift(pencil, -margin)) return;
  // The bound holds without M. With M it gives the first of ever lower guesses.
  double distance = 1e-12 * std::abs(bound) + margin;
  const double start = bound_is_better ? bound : std::min(bound, 0.0);
  for (int attempt = 0; attempt < 40; ++attempt) {
    if (try_shift(pencil, start - distance)) return;
    distance = std::max(8 * distance, -start);
  }
  refuse_indefinite_mass();
}

HostVector ShiftedPencil::solve(const HostVector& b) const {
  HostVector x = b;
  factors_->substitute(x, false);
  return x;
}

void ShiftedPencil::approach(const Pencil& pencil, double estimate) {
  for (const double share : {1.0 / 256, 1.0 / 32, 1.0 / 4}) {
    if (try_shift(pencil, estimate - share * (estimate - shift_))) return;
  }
}

bool ShiftedPencil::try_shift(const Pencil& pencil, double shift) {
  HostMatrix identity;
  if (!pencil.has_mass()) {
    identity.resize(pencil.side(), pencil.side());
    identity.setIdentity();
  }
  SharedFactors factors = definite_factors(
      pencil.a - shift * (pencil.has_mass() ? pencil.m : identity), pencil.pattern);
  if (!factors) return false;
  factors_ = std::move(factors);
  shift_ = shift;
  return true;
}

}  // namespace sievegrad::detail
