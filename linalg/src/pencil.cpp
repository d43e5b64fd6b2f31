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

double small_entry_of(const HostMatrix& matrix) {
  double smallest = 1;
  for (Eigen::Index j = 0; j < matrix.cols(); ++j) {
    double diagonal = 0;
    double largest = 0;
    for (HostMatrix::InnerIterator entry(matrix, j); entry; ++entry) {
      if (entry.row() == j) diagonal = std::abs(entry.value());
      largest = std::max(largest, std::abs(entry.value()));
    }
    if (largest > 0) smallest = std::min(smallest, diagonal > 0 ? diagonal : largest);
  }
  return smallest;
}

PairQuality Pencil::quality_of(const HostVector& x) const {
  HostVector image(side());
  HostVector terms(side());
  for (Eigen::Index j = 0; j < side(); ++j) {
    double sum = 0;
    double sizes = 0;
    for (HostMatrix::InnerIterator entry(a, j); entry; ++entry) {
      sum += entry.value() * x[entry.row()];
      sizes += std::abs(entry.value() * x[entry.row()]);
    }
    image[j] = sum;
    terms[j] = sizes;
  }
  const double value = x.dot(image);
  const double magnitude = terms.dot(x.cwiseAbs());
  const double size = std::abs(value) + magnitude + small_entry;
  image -= value * m_times(x);
  // Each row has its own measure, so a huge one cannot hide the others.
  const double floor = size * x.lpNorm<Eigen::Infinity>();
  const double share = (image.array().abs() / (terms.array() + floor)).maxCoeff();
  return {.value = value, .magnitude = magnitude, .size = size, .residual = share * size};
}

ShiftedPencil::ShiftedPencil(const Pencil& pencil) {
  if (pencil.has_mass() && gershgorin_floor(pencil.m) < 1e-8 &&
      !definite_factors(pencil.m, pencil.pattern)) {
    refuse_indefinite_mass();
  }
  // Most matrices are semidefinite. A shift just below zero serves the singular ones too.
  const double margin = 1e-12 * pencil.small_entry;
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

ShiftedPencil ShiftedPencil::without_factors(const Pencil& pencil) {
  ShiftedPencil plain;
  const double top =
      1.0625 * magnitude_product(pencil.a, HostVector::Ones(pencil.side()), true).maxCoeff();
  plain.top_ = top;
  plain.shift_ = -top;
  plain.substitute_ = [&pencil, top](HostVector& b) { b = top * b - pencil.a_times(b); };
  return plain;
}

bool ShiftedPencil::try_shift(const Pencil& pencil, double shift, std::span<const double> known) {
  HostMatrix identity;
  if (!pencil.has_mass()) {
    identity.resize(pencil.side(), pencil.side());
    identity.setIdentity();
  }
  const HostMatrix shifted = pencil.a - shift * (pencil.has_mass() ? pencil.m : identity);
  const auto passed = std::ranges::count_if(known, [&](double value) { return value < shift; });
  Substitution substitute;
  if (passed > 0) {
    substitute = indefinite_substitution(shifted, passed);
  } else if (const SharedFactors factors = definite_factors(shifted, pencil.pattern)) {
    substitute = [factors](HostVector& b) { factors->substitute(b, false); };
  }
  if (!substitute) return false;
  substitute_ = std::move(substitute);
  shift_ = shift;
  return true;
}

}  // namespace sievegrad::detail
