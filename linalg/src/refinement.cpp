// The condition of A is taken as the spectral radius of |A^-1| |A|. No scaling of the rows or the
// columns changes that, and none gives a lower condition number (Bauer, 1963).

#include "refinement.h"

#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/random_math.h>

#include <bit>

namespace sievegrad::detail {
namespace {

constexpr double float64_epsilon = epsilon_of(float64);
constexpr double float32_epsilon = epsilon_of(float32);
constexpr double singular_condition = 0.5 / float64_epsilon;

HostVector with_signs_of(const HostVector& signs, const HostVector& magnitudes) {
  return magnitudes.binaryExpr(signs, [](double x, double sign) { return std::copysign(x, sign); });
}

/// A float32 of more than eight significant bits was probably rounded, unlike a small integer.
bool looks_rounded(double value) {
  return (std::bit_cast<std::uint32_t>(static_cast<float>(value)) & 0xffffU) != 0;
}

}  // namespace

Refinement::Refinement(const SquareMatrix& matrix, SharedFactors factors)
    : matrices_{matrix, matrix.transposed()}, factors_(std::move(factors)) {
  if (!factors_) return;
  const bool is_symmetric = factors_->is_exactly_symmetric;
  if (is_symmetric) matrices_[1] = matrix;
  const HostVector ones = HostVector::Ones(matrix.side());
  for (int t = 0; t < 2; ++t) {
    const bool is_known = t == 1 && is_symmetric;
    row_sizes_[t] = is_known ? row_sizes_[0] : matrices_[t].magnitude_product(ones);
    balanced_row_sizes_[t] =
        is_known ? balanced_row_sizes_[0] : matrices_[t].magnitude_product(factors_->scales[1 - t]);
  }
  is_usable_ = probe();
}

double Refinement::solution_size(const Eigen::Ref<const HostVector>& x, bool transposed) const {
  if (!is_finite(x)) return INFINITY;
  return x.cwiseQuotient(factors_->scales[transposed ? 0 : 1]).lpNorm<Eigen::Infinity>();
}

HostVector Refinement::substituted(HostVector b, bool transposed) const {
  factors_->substitute(b, transposed);
  return b;
}

/// It points along a null vector, if there is one.
HostVector Refinement::random_solution(bool transposed) const {
  HostVector b = balanced_row_sizes_[transposed ? 1 : 0];
  math::RandomWords words{};
  for (Eigen::Index i = 0; i < b.size(); ++i) {
    if (i % 4 == 0) words = math::philox({}, i);
    b[i] *= 0.5 + 0x1p-32 * words[i % 4];
  }
  return substituted(std::move(b), transposed);
}

/// Solves for the right-hand side that the inverse magnifies most, as in Hager's estimator.
bool Refinement::probe() {
  const HostVector b = with_signs_of(random_solution(true), balanced_row_sizes_[0]);
  const HostVector x = substituted(b, false);
  condition_ = solution_size(x, false);
  if (std::isinf(condition_)) return false;
  is_delicate_ = factors_->is_approximate;
  const bool is_doubtful = is_delicate_ || condition_ > 1e11;
  const Residuals residual = residuals_of(x, b, false, is_doubtful);
  if (!is_doubtful && residual.misfits[0].normwise <= 1e-13) return true;
  // If the matrix is singular, the correction is as large as the solution.
  const double error = solution_size(substituted(residual.values, false), false) / condition_;
  if (!(error < 0.5)) return false;
  is_delicate_ = is_delicate_ || error > 1e-4;
  return condition_ < singular_condition || settled_condition(matrix()) < singular_condition;
}

/// The spectral radius of |A^-1| |uncertain| by the power method, which forgets a poor scaling.
double Refinement::settled_condition(const SquareMatrix& uncertain) const {
  constexpr int rounds = 5;
  std::array vectors{factors_->scales[1], random_solution(true)};  // Right and left.
  double growth = 0;
  for (int step = 0; step < 2 * rounds - 1; ++step) {
    check_interrupt();
    const int t = step % 2;
    const bool transposed = t == 1;
    const HostVector unit = vectors[t] / solution_size(vectors[t], transposed);
    const HostVector sizes =
        (transposed ? uncertain.transposed() : uncertain).magnitude_product(unit);
    vectors[t] = substituted(with_signs_of(vectors[1 - t], sizes), transposed);
    growth = solution_size(vectors[t], transposed);
    if (growth == 0 || std::isinf(growth)) break;
  }
  return growth;
}

Refinement::Residuals Refinement::residuals_of(const ColumnsIn& x, const ColumnsIn& b,
                                               bool transposed, bool wide) const {
  const int t = transposed ? 1 : 0;
  ScratchCopy<> terms(b.cwiseAbs());
  Residuals residuals(b);
  matrices_[t].subtract_product(x, residuals.values, terms.values, wide);
  Eigen::ArrayXd bounds;
  for (Int j = 0; j < b.cols(); ++j) {
    if (!is_finite(residuals.values.col(j))) {
      residuals.misfits.push_back({INFINITY, INFINITY});
      continue;
    }
    // Both are at least this row of |A| |x|. A huge unknown inflates the first, and a huge row of
    // a symmetrically scaled matrix the second.
    bounds = (row_sizes_[t] * x.col(j).lpNorm<Eigen::Infinity>())
                 .cwiseMin(balanced_row_sizes_[t] * solution_size(x.col(j), transposed)) +
             b.col(j).cwiseAbs();
    // An error of zero counts as zero, also in a row without terms.
    const auto largest_over = [&](const auto& sizes) {
      constexpr double tiniest = std::numeric_limits<double>::denorm_min();
      return (residuals.values.col(j).array().abs() / sizes.max(tiniest)).maxCoeff();
    };
    // The terms of a row whose unknowns should all be zero are nothing but rounding.
    residuals.misfits.push_back(
        {largest_over(terms.values.col(j).array() + float64_epsilon * bounds),
         largest_over(bounds)});
  }
  return residuals;
}

std::vector<Int> Refinement::solve(Eigen::Ref<HostColumns> x, bool transposed) const {
  // A right-hand side of about 1 keeps the residuals clear of overflow and underflow.
  HostVector units = HostVector::Ones(x.cols());
  std::vector<Int> open;
  for (Int j = 0; j < x.cols(); ++j) {
    if (!is_finite(x.col(j))) continue;
    const double size =
        x.col(j).cwiseProduct(factors_->scales[transposed ? 1 : 0]).lpNorm<Eigen::Infinity>();
    units[j] = std::ldexp(1.0, std::clamp(std::ilogb(size), -1000, 1000));
    x.col(j) *= 1 / units[j];
    open.push_back(j);
  }
  const ScratchCopy<> given(x);
  const auto& b = given.values;
  factors_->substitute(x, transposed);

  constexpr int most_rounds = 100;
  std::vector<double> last_changes(b.cols(), INFINITY);
  std::vector<double> last_errors(b.cols(), INFINITY);
  std::vector<Int> unsolved;
  for (int round = 0; !open.empty(); ++round) {
    check_interrupt();
    const Residuals residuals =
        std::ssize(open) == b.cols()
            ? residuals_of(x, b, transposed, is_delicate_)
            : residuals_of(x(Eigen::all, open), b(Eigen::all, open), transposed, is_delicate_);
    std::vector<Int> doubtful;  // As positions in `open`.
    for (Int k = 0; k < std::ssize(open); ++k) {
      if (is_delicate_ || !residuals.misfits[k].is_rounding()) doubtful.push_back(k);
    }
    if (doubtful.empty()) break;
    HostColumns corrections = residuals.values(Eigen::all, doubtful);
    factors_->substitute(corrections, transposed);
    std::vector<Int> improved;
    for (Int k = 0; k < std::ssize(doubtful); ++k) {
      const Int j = open[doubtful[k]];
      const Misfit misfit = residuals.misfits[doubtful[k]];
      const double change =
          solution_size(corrections.col(k), transposed) / solution_size(x.col(j), transposed);
      const bool improves = (change > float64_epsilon && change < 0.7 * last_changes[j]) ||
                            (!misfit.is_rounding() && misfit.componentwise < 0.5 * last_errors[j]);
      if (!improves || round == most_rounds) {
        // Long rows keep a larger residual. Approximate factors must show that they converged.
        if (!(misfit.normwise <= (factors_->is_approximate ? 1e-15 : 1e-11))) unsolved.push_back(j);
        continue;
      }
      x.col(j) += corrections.col(k);
      last_changes[j] = change;
      last_errors[j] = misfit.componentwise;
      improved.push_back(j);
    }
    open = std::move(improved);
  }
  x.array().rowwise() *= units.array().transpose();
  return unsolved;
}

bool Refinement::is_float32_noise(const Eigen::Ref<const HostVector>& x,
                                  const Eigen::Ref<const HostVector>& b, bool transposed) const {
  if (condition_ < 1 / float32_epsilon) return false;
  const HostVector rounded = x.cast<float>().cast<double>();
  if (!is_finite(rounded)) return false;
  const auto size = [&](const HostVector& v) {
    return v.cwiseQuotient(balanced_row_sizes_[transposed ? 1 : 0]).lpNorm<Eigen::Infinity>();
  };
  if (size(residuals_of(rounded, b, transposed, false).values) <= 1e-2 * size(b)) return false;
  return std::ranges::any_of(matrix().values(), looks_rounded) &&
         settled_condition(matrix().filtered(looks_rounded)) >= 1 / float32_epsilon;
}

}  // namespace sievegrad::detail
