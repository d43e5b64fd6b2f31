// The smallest eigenvalues lambda of a pencil are the largest ones, 1 / (lambda - shift), of
// T = (A - shift M)^-1 M, which Spectra's restarted Lanczos method finds. One Krylov space holds
// just one vector of a repeated eigenvalue. So what has been found is locked, that is, projected
// out of T, and the search goes on until T has nothing left that belongs among the first k.

#include <Spectra/SymGEigsShiftSolver.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/solve.h>

#include <Eigen/Cholesky>
#include <numeric>

#include "pencil.h"
#include "symmetric_eigen.h"

namespace sievegrad::detail {
namespace {

using Eigen::MatrixXd;

/// Of the residual of T's eigenpairs, relative to their values. What is left of the error changes
/// erratically with the matrix, so anything looser would spoil finite differences of the vectors.
constexpr double lanczos_tolerance = 1e-14;

/// A function of vectors, in the form that Spectra calls.
struct SpectraOperator {
  using Scalar = double;

  Eigen::Index rows() const { return side; }
  Eigen::Index cols() const { return side; }
  void set_shift(double /*shift*/) {}
  void perform_op(const double* in, double* out) const {
    if (function) {
      HostVector::Map(out, side) = function(HostVector::Map(in, side));
    } else {
      std::copy_n(in, side, out);
    }
  }

  Eigen::Index side;
  std::function<HostVector(HostVector)> function{};  ///< Empty for the identity.
};

/// Vectors V with V^T M V = I, and the projections that remove them.
struct LockedVectors {
  const MatrixXd& duals() const { return images.size() > 0 ? images : vectors; }
  /// x - V V^T M x.
  void remove_from(HostVector& x) const {
    if (vectors.cols() > 0) x.noalias() -= vectors * (duals().transpose() * x).eval();
  }
  /// b - M V V^T b.
  void remove_from_right_side(HostVector& b) const {
    if (vectors.cols() > 0) b.noalias() -= duals() * (vectors.transpose() * b).eval();
  }

  MatrixXd vectors;
  MatrixXd images;  ///< M V, where there is an M.
};

class EigenpairSearch {
 public:
  EigenpairSearch(const Pencil& pencil, Eigen::Index k)
      : pencil_(pencil),
        k_(k),
        shifted_(pencil),
        a_norm_(magnitude_product(pencil.a, HostVector::Ones(pencil.side()), true).maxCoeff()),
        rounding_(1e-14 * pencil.small_entry()) {
    int failures = 0;
    while (true) {
      const Eigen::Index missing = count_missing();
      if (missing == 0) return;
      if (search(missing)) continue;
      if (++failures > 12 || effort_ > 4) {
        fail<linalg::LinAlgError>(
            "the eigenvalues did not converge: {} of {} were found. They may lie too close "
            "together; a larger k can help.",
            k - missing, k);
      }
      make_search_easier();
    }
  }

  const ShiftedPencil& shifted() const { return shifted_; }

  /// The first k, in order.
  std::pair<HostVector, LockedVectors> result() const {
    std::vector<Eigen::Index> order(values_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Eigen::Index i) { return std::pair(values_[i], i); });
    order.resize(k_);
    LockedVectors first{locked_.vectors(Eigen::all, order), {}};
    if (pencil_.has_mass()) first.images = locked_.images(Eigen::all, order);
    return {HostVector::Map(values_.data(), std::ssize(values_))(order), std::move(first)};
  }

 private:
  double length(const HostVector& x) const { return std::sqrt(x.dot(pencil_.m_times(x))); }

  /// The same on every run, and apart from the user's generator.
  HostVector random_vector() {
    HostVector x(pencil_.side());
    compute::to_host(
        compute::random(Distribution::Uniform, {.stream = draws_++}, x.size(), float64, cpu),
        x.data());
    x.array() -= 0.5;
    locked_.remove_from(x);
    return x / length(x);
  }

  /// T x, from M x.
  HostVector invert(HostVector b) const {
    check_interrupt();
    locked_.remove_from_right_side(b);
    HostVector x = shifted_.solve(b);
    locked_.remove_from(x);
    return x;
  }

  /// Replaces a unit vector with T x, of length 1 again, and returns how much it had grown.
  double inverse_iteration(HostVector& x) const {
    x = invert(pencil_.m_times(x));
    // A second projection removes the rounding of the first, which may be all that was left.
    locked_.remove_from(x);
    const double growth = length(x);
    x /= growth;
    return growth;
  }

  struct Quotient {
    double value;
    double residual;
  };
  Quotient rayleigh_quotient(const HostVector& x) const {
    const HostVector image = pencil_.a_times(x);
    const double value = x.dot(image);
    return {value, (image - value * pencil_.m_times(x)).norm() / x.norm()};
  }

  void lock(const HostVector& x, double value) {
    const auto append = [](MatrixXd& matrix, const HostVector& column) {
      matrix.conservativeResize(column.size(), matrix.cols() + 1);
      matrix.rightCols(1) = column;
    };
    append(locked_.vectors, x);
    if (pencil_.has_mass()) append(locked_.images, pencil_.m_times(x));
    values_.push_back(value);
  }

  /// Locks up to `count` more eigenpairs. False if they converge too slowly.
  bool search(Eigen::Index count) {
    // An eigenvalue right beside the shift, such as a zero, dwarfs the others in T and would drown
    // them in its rounding. Inverse iteration finds it in a few steps.
    HostVector x = random_vector();
    double residual = rayleigh_quotient(x).residual;
    const double scale = 1 / inverse_iteration(x);
    const HostVector start = x;
    while (true) {
      const Quotient now = rayleigh_quotient(x);
      const bool gains = now.residual < 1e-3 * residual;
      if (gains || residual < rounding_) {
        const double terms = magnitude_product(pencil_.a, x, true).norm() / x.norm();
        if (now.residual <= 1e-14 * terms + rounding_) {
          lock(x, now.value);
          return true;
        }
      }
      if (!gains) return lanczos(start, scale, count);
      residual = now.residual;
      inverse_iteration(x);
    }
  }

  /// `scale` brings T to about 1, which Spectra's thresholds take for granted.
  bool lanczos(const HostVector& start, double scale, Eigen::Index count) {
    const Eigen::Index room = pencil_.side() - std::ssize(values_);
    const Eigen::Index basis =
        std::min(room, std::max<Eigen::Index>(2 * count + 4, 16) << std::min(effort_, 2));
    count = std::min(count, basis - 1);
    if (count == 0) {
      lock(start, rayleigh_quotient(start).value);
      return true;
    }
    SpectraOperator inverse{
        pencil_.side(), [&](HostVector b) {
          HostVector x = invert(std::move(b));
          x *= scale;
          if (!std::isfinite(x.sum())) {
            fail<linalg::LinAlgError>(
                "the eigenvalues span more than float64 can. Scale the unknowns.");
          }
          return x;
        }};
    SpectraOperator mass{pencil_.side()};
    if (pencil_.has_mass()) mass.function = [&](const HostVector& x) { return pencil_.m_times(x); };
    Spectra::SymGEigsShiftSolver<SpectraOperator, SpectraOperator, Spectra::GEigsMode::ShiftInvert>
        solver(inverse, mass, count, basis, 0);
    solver.init(start.data());
    solver.compute(Spectra::SortRule::LargestAlge, Eigen::Index{10} << 2 * effort_,
                   lanczos_tolerance, Spectra::SortRule::SmallestMagn);

    const HostVector distances = solver.eigenvalues();
    const MatrixXd vectors = solver.eigenvectors();
    const Eigen::Index before = std::ssize(values_);
    // Those far behind the first are inexact, and wait until that is locked.
    for (Eigen::Index i = 0; i < distances.size(); ++i) {
      if (distances[i] > 0 && distances[i] <= 1e4 * distances[0]) lock_if_sound(vectors.col(i));
    }
    return solver.info() == Spectra::CompInfo::Successful && std::ssize(values_) > before;
  }

  /// Spectra's estimates of residuals fail where its basis has lost its orthogonality.
  void lock_if_sound(HostVector x) {
    locked_.remove_from(x);
    const double left = length(x);
    if (!(left > 0.5)) return;
    x /= left;
    for (int polish = 0; polish < 3; ++polish) {
      const auto [value, residual] = rayleigh_quotient(x);
      const double size = a_norm_ + std::abs(value) + std::abs(shifted_.shift());
      if (residual <= 1e-11 * size) return lock(x, value);
      inverse_iteration(x);
    }
  }

  /// Lanczos's recurrence on T from a random vector, for as long as `wants_more(alpha, beta)`. It
  /// keeps no basis, since only its numbers are read.
  template <class WantsMore>
  void run_recurrence(const WantsMore& wants_more) {
    HostVector v = random_vector();
    HostVector previous = v;
    for (double beta = 0;;) {
      const HostVector image = pencil_.m_times(v);
      // The projection on the way out is enough for that.
      check_interrupt();
      HostVector w = shifted_.solve(image) - beta * previous;
      const double alpha = w.dot(image);
      w -= alpha * v;
      locked_.remove_from(w);
      beta = length(w);
      if (!wants_more(alpha, beta) || !(beta > 1e-12 * alpha)) return;
      previous = std::exchange(v, w / beta);
    }
  }

  /// Whether T may still have an eigenvalue of `level` or more. The Lanczos polynomial p gives a
  /// unit vector, so a start with the part c along such an eigenvector has |c p(level)| <= 1. A
  /// random start has a c of about 1 / sqrt(n), and 1e5 times less in one case of 1e5.
  bool may_reach(double level) {
    const double enough = 1e5 * std::sqrt(static_cast<double>(pencil_.side()));
    double p = 1;
    double earlier_term = 0;
    int steps = 0;
    run_recurrence([&](double alpha, double beta) {
      const double next = ((level - alpha) * p - earlier_term) / beta;
      earlier_term = beta * std::exchange(p, next);
      // A change of sign means that a Ritz value has passed the level.
      return p > 0 && p < enough && ++steps < 2000;
    });
    return !(p >= enough);
  }

  /// How many eigenpairs the next search should ask for.
  Eigen::Index count_missing() {
    if (std::ssize(values_) < k_) return k_ - std::ssize(values_);
    if (std::ssize(values_) == pencil_.side()) return 0;
    std::vector<double> sorted = values_;
    std::ranges::sort(sorted);
    // Only a further copy of a value that is clearly below the last would change the result.
    const double last = sorted[k_ - 1];
    const double clearly = last - 1e-11 * (last - shifted_.shift()) - rounding_;
    const Eigen::Index below = std::ranges::lower_bound(sorted, clearly) - sorted.begin();
    // A search that has just found nothing smaller has shown the same.
    if (below == 0 || std::exchange(last_when_checked_, last) == last) return 0;
    const double level = sorted[below - 1] + 0.02 * (last - sorted[below - 1]);
    return may_reach(1 / (level - shifted_.shift())) ? k_ - below : 0;
  }

  /// Eigenvalues converge slowly if they are much nearer to each other than to the shift.
  void make_search_easier() {
    Tridiagonal matrix;
    run_recurrence([&](double alpha, double beta) {
      matrix.add(alpha, beta);
      return matrix.diagonal.size() < 40;
    });
    const double shift = shifted_.shift();
    const double next = shift + 1 / matrix.eigenvalues().maxCoeff();
    const double lowest = values_.empty() ? next : std::min(next, std::ranges::min(values_));
    if (lowest - shift > 0.7 * (next - shift) && lowest - shift > 1e-8 * std::abs(shift))
      shifted_.approach(pencil_, lowest);
    if (shifted_.shift() == shift) ++effort_;
    last_when_checked_ = NAN;
  }

  const Pencil& pencil_;
  Eigen::Index k_;
  ShiftedPencil shifted_;
  double a_norm_;
  double rounding_;  ///< Eigenvalues below this cannot be told from zero.
  std::vector<double> values_;
  LockedVectors locked_;
  double last_when_checked_ = NAN;
  int effort_ = 0;  ///< Each step doubles the basis, and allows four times the restarts.
  std::uint64_t draws_ = 0;
};

/// Outside the span of V, A - value M is positive definite, and near the shifted matrix. So
/// conjugate gradients converge as fast as the eigenvalues did.
std::optional<HostVector> solve_by_shifted_factors(const Pencil& pencil,
                                                   const ShiftedPencil& shifted,
                                                   const LockedVectors& locked, HostVector r,
                                                   double value, double resolution) {
  const double given = r.norm();
  locked.remove_from_right_side(r);
  HostVector x = HostVector::Zero(r.size());
  if (r.norm() <= 1e-13 * given) return x;
  HostVector direction = x;
  double first = 0;
  double rho = 1;
  for (Eigen::Index step = 0; step < 10 * r.size() + 100; ++step) {
    check_interrupt();
    locked.remove_from_right_side(r);
    HostVector z = shifted.solve(r);
    locked.remove_from(z);
    const double next = r.dot(z);
    if (step == 0) first = next;
    if (next <= 1e-22 * first) return x;
    direction = z + direction * (next / std::exchange(rho, next));
    const HostVector weighted = pencil.m_times(direction);
    const HostVector image = pencil.a_times(direction) - value * weighted;
    const double curvature = direction.dot(image);
    if (!(curvature > resolution * direction.dot(weighted))) break;
    x += direction * (rho / curvature);
    r -= image * (rho / curvature);
  }
  return std::nullopt;
}

PencilEigenpairs from_all_eigenpairs(const Pencil& pencil, Eigen::Index k) {
  DenseEigenpairs all;
  if (pencil.has_mass()) {
    const Eigen::LLT<MatrixXd> root(pencil.m.toDense());
    if (root.info() != Eigen::Success) refuse_indefinite_mass();
    MatrixXd reduced = pencil.a.toDense();
    root.matrixL().solveInPlace(reduced);
    reduced.transposeInPlace();
    root.matrixL().solveInPlace(reduced);
    all = symmetric_eigenpairs(reduced);
    root.matrixU().solveInPlace(all.vectors);
  } else {
    all = symmetric_eigenpairs(pencil.a.toDense());
  }
  const Eigen::Index rest = pencil.side() - k;
  const auto solve_outside =
      [values = HostVector(all.values.tail(rest)), vectors = MatrixXd(all.vectors.rightCols(rest)),
       noise = 1e-14 * all.values.cwiseAbs().maxCoeff()](
          const HostVector& g, double value, double resolution) -> std::optional<HostVector> {
    HostVector parts = vectors.transpose() * g;
    for (Eigen::Index j = 0; j < parts.size(); ++j) {
      const bool is_tied = values[j] - value <= resolution + noise;
      if (is_tied && std::abs(parts[j]) > 1e-13 * g.norm()) return std::nullopt;
      parts[j] = is_tied ? 0 : parts[j] / (values[j] - value);
    }
    return vectors * parts;
  };
  return {all.values.head(k), all.vectors.leftCols(k), solve_outside};
}

}  // namespace

PencilEigenpairs smallest_eigenpairs(const std::shared_ptr<const Pencil>& pencil, Eigen::Index k) {
  // The dense method errs by a share of the largest entry, which beside a penalty is too much.
  const bool is_graded = pencil->small_entry() < 1e-8 && 2 * k <= pencil->side();
  if (pencil->side() <= 3 * k + 30 && !is_graded) return from_all_eigenpairs(*pencil, k);
  const EigenpairSearch search(*pencil, k);
  auto [values, locked] = search.result();
  PencilEigenpairs found{std::move(values), locked.vectors, {}};
  found.solve_outside = [pencil, shifted = search.shifted(), locked = std::move(locked)](
                            const HostVector& g, double value, double resolution) {
    return solve_by_shifted_factors(*pencil, shifted, locked, g, value, resolution);
  };
  return found;
}

}  // namespace sievegrad::detail
