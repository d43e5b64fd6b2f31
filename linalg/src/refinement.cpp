// The condition of A is taken as the spectral radius of |A^-1| |A|. No scaling of the rows or the
// columns changes that, and none gives a lower condition number (Bauer, 1963).

#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/random_math.h>

#include <bit>

#include "factors.h"

namespace sievegrad::detail {
namespace {

constexpr double float64_epsilon = epsilon_of(float64);
constexpr double float32_epsilon = epsilon_of(float32);
constexpr double singular_condition = 0.5 / float64_epsilon;

/// Calls `visit(row, column, value)` for each entry of the matrix, or of its transpose.
template <class Visit>
void for_each_entry(const HostMatrix& matrix, bool transposed, const Visit& visit) {
  for (Eigen::Index column = 0; column < matrix.cols(); ++column) {
    for (HostMatrix::InnerIterator entry(matrix, column); entry; ++entry) {
      visit(transposed ? column : entry.row(), transposed ? entry.row() : column, entry.value());
    }
  }
}

double largest_magnitude(const HostVector& x) { return x.lpNorm<Eigen::Infinity>(); }

HostVector with_signs_of(const HostVector& signs, const HostVector& magnitudes) {
  return magnitudes.binaryExpr(signs, [](double x, double sign) { return std::copysign(x, sign); });
}

/// b - A x, summed as `Sum`. Adds |A| |x| to `terms`.
template <class Sum>
HostVector subtract_product(const HostMatrix& matrix, bool transposed, const HostVector& x,
                            const HostVector& b, HostVector& terms) {
  Eigen::VectorX<Sum> sums = b.cast<Sum>();
  for_each_entry(matrix, transposed, [&](Eigen::Index row, Eigen::Index column, double value) {
    sums[row] -= Sum{value} * x[column];
    terms[row] += std::abs(value * x[column]);
  });
  return sums.template cast<double>();
}

/// A float32 of more than eight significant bits was probably rounded, unlike a small integer.
bool looks_rounded(double value) {
  return (std::bit_cast<std::uint32_t>(static_cast<float>(value)) & 0xffffU) != 0;
}

}  // namespace

HostVector magnitude_product(const HostMatrix& matrix, const HostVector& x, bool transposed) {
  HostVector sums = HostVector::Zero(x.size());
  for_each_entry(matrix, transposed, [&](Eigen::Index row, Eigen::Index column, double value) {
    sums[row] += std::abs(value * x[column]);
  });
  return sums;
}

Refinement::Refinement(std::shared_ptr<const HostMatrix> matrix, Factors factors)
    : matrix_(std::move(matrix)), factors_(std::move(factors)) {
  if (!factors_.substitute) return;
  for (int t = 0; t < 2; ++t) {
    row_sizes_[t].setZero(matrix_->rows());
    balanced_row_sizes_[t].setZero(matrix_->rows());
  }
  for_each_entry(*matrix_, false, [&](Eigen::Index row, Eigen::Index column, double value) {
    const double size = std::abs(value);
    row_sizes_[0][row] += size;
    row_sizes_[1][column] += size;
    balanced_row_sizes_[0][row] += size * factors_.scales[1][column];
    balanced_row_sizes_[1][column] += size * factors_.scales[0][row];
  });
  is_usable_ = probe();
}

double Refinement::solution_size(const HostVector& x, bool transposed) const {
  if (!x.allFinite()) return INFINITY;
  return x.cwiseQuotient(factors_.scales[transposed ? 0 : 1]).lpNorm<Eigen::Infinity>();
}

/// It points along a null vector, if there is one.
HostVector Refinement::random_solution(bool transposed) const {
  HostVector b = balanced_row_sizes_[transposed ? 1 : 0];
  math::RandomWords words{};
  for (Eigen::Index i = 0; i < b.size(); ++i) {
    if (i % 4 == 0) words = math::philox({}, i);
    b[i] *= 0.5 + 0x1p-32 * words[i % 4];
  }
  return factors_.substitute(b, transposed);
}

/// Solves for the right-hand side that the inverse magnifies most, as in Hager's estimator.
bool Refinement::probe() {
  const HostVector b = with_signs_of(random_solution(true), balanced_row_sizes_[0]);
  const HostVector x = factors_.substitute(b, false);
  condition_ = solution_size(x, false);
  if (std::isinf(condition_)) return false;
  is_delicate_ = factors_.is_approximate;
  const bool is_doubtful = is_delicate_ || condition_ > 1e11;
  const Residual residual = residual_of(x, b, false, is_doubtful);
  if (!is_doubtful && residual.normwise <= 1e-13) return true;
  // If the matrix is singular, the correction is as large as the solution.
  const double error =
      solution_size(factors_.substitute(residual.values, false), false) / condition_;
  if (!(error < 0.5)) return false;
  is_delicate_ = is_delicate_ || error > 1e-4;
  return condition_ < singular_condition || settled_condition(*matrix_) < singular_condition;
}

/// The spectral radius of |A^-1| |uncertain| by the power method, which forgets a poor scaling.
double Refinement::settled_condition(const HostMatrix& uncertain) const {
  constexpr int rounds = 5;
  std::array vectors{factors_.scales[1], random_solution(true)};  // Right and left.
  double growth = 0;
  for (int step = 0; step < 2 * rounds - 1; ++step) {
    check_interrupt();
    const int t = step % 2;
    const bool transposed = t == 1;
    const HostVector unit = vectors[t] / solution_size(vectors[t], transposed);
    vectors[t] = factors_.substitute(
        with_signs_of(vectors[1 - t], magnitude_product(uncertain, unit, transposed)), transposed);
    growth = solution_size(vectors[t], transposed);
    if (growth == 0 || std::isinf(growth)) break;
  }
  return growth;
}

Refinement::Residual Refinement::residual_of(const HostVector& x, const HostVector& b,
                                             bool transposed, bool wide) const {
  HostVector terms = b.cwiseAbs();
  Residual residual{wide ? subtract_product<long double>(*matrix_, transposed, x, b, terms)
                         : subtract_product<double>(*matrix_, transposed, x, b, terms),
                    0, 0};
  const int t = transposed ? 1 : 0;
  const double plain_size = largest_magnitude(x);
  const double balanced_size = solution_size(x, transposed);
  for (Eigen::Index i = 0; i < b.size(); ++i) {
    const double error = std::abs(residual.values[i]);
    if (error == 0) continue;
    if (!std::isfinite(error)) return {residual.values, INFINITY, INFINITY};
    // Both are at least this row of |A| |x|. A huge unknown inflates the first, and a huge row of
    // a symmetrically scaled matrix the second.
    const double bound =
        std::min(row_sizes_[t][i] * plain_size, balanced_row_sizes_[t][i] * balanced_size) +
        std::abs(b[i]);
    residual.normwise = std::max(residual.normwise, error / bound);
    // The terms of a row whose unknowns should all be zero are nothing but rounding.
    residual.componentwise =
        std::max(residual.componentwise, error / (terms[i] + float64_epsilon * bound));
  }
  return residual;
}

std::optional<HostVector> Refinement::solve(const HostVector& given, bool transposed) const {
  if (!given.allFinite()) return factors_.substitute(given, transposed);
  // A right-hand side of about 1 keeps the residuals clear of overflow and underflow.
  const double size = largest_magnitude(given.cwiseProduct(factors_.scales[transposed ? 1 : 0]));
  const double unit = std::ldexp(1.0, std::clamp(std::ilogb(size), -1000, 1000));
  const HostVector b = given * (1 / unit);
  HostVector x = factors_.substitute(b, transposed);

  constexpr int most_rounds = 100;
  double last_change = INFINITY;
  double last_error = INFINITY;
  for (int round = 0;; ++round) {
    check_interrupt();
    const Residual residual = residual_of(x, b, transposed, is_delicate_);
    const bool fits = residual.componentwise <= 1e-13 && residual.normwise <= 1e-14;
    if (fits && !is_delicate_) break;
    const HostVector correction = factors_.substitute(residual.values, transposed);
    const double change = solution_size(correction, transposed) / solution_size(x, transposed);
    const bool improves = (change > float64_epsilon && change < 0.7 * last_change) ||
                          (!fits && residual.componentwise < 0.5 * last_error);
    if (!improves || round == most_rounds) {
      // Long rows keep a residual above `fits`. Approximate factors must show that they converged.
      if (residual.normwise <= (factors_.is_approximate ? 1e-15 : 1e-11)) break;
      return std::nullopt;
    }
    x += correction;
    last_change = change;
    last_error = residual.componentwise;
  }
  x *= unit;
  return x;
}

bool Refinement::is_float32_noise(const HostVector& x, const HostVector& b, bool transposed) const {
  if (condition_ < 1 / float32_epsilon) return false;
  const HostVector rounded = x.cast<float>().cast<double>();
  if (!rounded.allFinite()) return false;
  const auto size = [&](const HostVector& v) {
    return largest_magnitude(v.cwiseQuotient(balanced_row_sizes_[transposed ? 1 : 0]));
  };
  if (size(residual_of(rounded, b, transposed, false).values) <= 1e-2 * size(b)) return false;
  HostMatrix uncertain = *matrix_;
  uncertain.prune([](Eigen::Index, Eigen::Index, double value) { return looks_rounded(value); });
  return uncertain.nonZeros() > 0 && settled_condition(uncertain) >= 1 / float32_epsilon;
}

}  // namespace sievegrad::detail
