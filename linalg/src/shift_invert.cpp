// The smallest eigenvalues lambda of a pencil are the largest ones, 1 / (lambda - shift), of
// T = (A - shift M)^-1 M, which Lanczos's method finds. One Krylov space holds just one vector of a
// repeated eigenvalue. So what has been found is locked, that is, projected out of T, and the
// search goes on until T has nothing left that belongs among the first k.
//
// If one eigenvalue lies far below the others, a shift below it is so large that A - shift M loses
// the digits of the rest. So each pair's residual is checked against A itself, and where that
// fails, the shift moves up past the locked eigenvalues.
//
// Where factors are dear, T is at first top - A, with the same checks.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/linalg/solve.h>

#include <numbers>

#include "lanczos.h"
#include "locked_pairs.h"
#include "symmetric_eigen.h"

namespace sievegrad::detail {
namespace {

/// A shift that is this many times an eigenvalue's size costs it too many digits.
constexpr double farthest_shift = 1e3;

Eigen::Index basis_for(Eigen::Index count) { return std::max<Eigen::Index>(2 * count + 4, 20); }

/// How many restarts a search without factors may take: about a quarter of their time, or none.
int restarts_without_factors(const Pencil& pencil, Eigen::Index k) {
  if (pencil.has_mass()) return 0;
  const auto steps_per_restart = static_cast<double>(basis_for(k) - k) * 2 / 3;
  const double steps = steps_per_factorisation(pencil, basis_for(k), 120 * steps_per_restart);
  return static_cast<int>(std::min(steps / steps_per_restart / 4, 1e5));
}

class EigenpairSearch {
 public:
  EigenpairSearch(const Pencil& pencil, Eigen::Index k)
      : pencil_(pencil),
        k_(k),
        plain_restarts_(restarts_without_factors(pencil, k)),
        shifted_(plain_restarts_ > 0 ? ShiftedPencil::without_factors(pencil)
                                     : ShiftedPencil(pencil)),
        rounding_(1e-14 * pencil.small_entry) {
    int failures = 0;
    while (true) {
      const Eigen::Index missing = count_missing();
      if (missing == 0) return;
      const Eigen::Index before = locked_.size();
      if (search(missing)) continue;
      failures = locked_.size() > before ? 0 : failures + 1;
      if (failures > 16 || effort_ > 4) {
        fail<linalg::LinAlgError>(
            "the eigenvalues did not converge: {} of {} were found. If they lie close together, a "
            "larger k can help. If the entries differ hugely in size, remove the largest rows.",
            k - missing, k);
      }
      make_search_easier();
    }
  }

  /// The first k pairs, in order, and ascending shifts, of which the first lies below them all.
  std::pair<LockedPairs, std::vector<ShiftedPencil>> result() && {
    locked_.keep_smallest(k_);
    left_behind_.push_back(shifted_);
    return {std::move(locked_), std::move(left_behind_)};
  }

 private:
  /// The same on every run, and apart from the user's generator.
  HostVector random_vector() {
    HostVector x(pencil_.side());
    compute::to_host(
        compute::random(Distribution::Uniform, {.stream = draws_++}, x.size(), float64, cpu),
        x.data());
    x.array() -= 0.5;
    locked_.remove_from(x);
    return x / pencil_.length(x);
  }

  /// Replaces M x with T x.
  void invert(HostVector& b) const {
    check_interrupt();
    locked_.remove_from_right_side(b);
    shifted_.solve(b);
    locked_.remove_from(b, damped_);
  }

  /// Replaces a unit vector with T x, of length 1 again.
  void inverse_iteration(HostVector& x) const {
    HostVector next = pencil_.m_times(x);
    invert(next);
    // A second projection removes the rounding of the first, which may be all that was left.
    locked_.remove_from(next, damped_);
    const double growth = pencil_.length(next);
    if (std::isnormal(growth)) x = next / growth;
  }

  /// Whether the pair is a new one, and the shift near enough to have left it its digits.
  bool is_in_reach(const PairQuality& pair) const {
    const double size = std::abs(pair.value) + pencil_.small_entry + 1e-6 * pair.magnitude;
    return -shifted_.shift() <= farthest_shift * size &&
           (damped_ == 0 || pair.value > (locked_.values()[damped_ - 1] + shifted_.shift()) / 2);
  }

  /// Locks up to `count` more eigenpairs. False if they converge too slowly, or are not sound.
  bool search(Eigen::Index count) {
    unsound_value_.reset();
    // An eigenvalue right beside the shift, such as a zero, dwarfs the others in T and would drown
    // them in its rounding. Inverse iteration finds it in a few steps.
    HostVector x = random_vector();
    double residual = pencil_.quality_of(x).residual;
    inverse_iteration(x);
    const HostVector start = x;
    while (true) {
      const PairQuality now = pencil_.quality_of(x);
      const bool gains = now.residual < 1e-3 * residual;
      if ((gains || residual < rounding_) && now.is_within(1e-14) && is_in_reach(now)) {
        locked_.add(pencil_, x, now.value);
        return true;
      }
      if (!gains) return lanczos(start, count);
      residual = now.residual;
      inverse_iteration(x);
    }
  }

  bool lanczos(const HostVector& start, Eigen::Index count) {
    const Eigen::Index room = pencil_.side() - locked_.size();
    const Eigen::Index basis = basis_for(count) << std::min(effort_, 2);
    const int restarts = shifted_.has_factors() ? 8 << 2 * effort_ : plain_restarts_;
    const RitzPairs found = largest_ritz_pairs(
        pencil_, {.apply = [&](HostVector& b) { invert(b); }, .room = room}, start,
        {.count = std::min(count, room), .basis = basis, .restarts = restarts});
    for (Eigen::Index i = 0; i < found.values.size(); ++i) {
      // Those far behind the first are inexact, and wait until that is locked.
      if (i > 0 && found.values[i] < 1e-4 * found.values[0]) return true;
      if (!lock_if_sound(found.vectors.col(i))) return i > 0;
    }
    return found.values.size() == std::min(count, room);
  }

  /// Locks `x` if its true residual is small, after up to two steps of inverse iteration. Lanczos's
  /// own estimate of the residual leaves out the rounding errors in T.
  bool lock_if_sound(HostVector x) {
    locked_.remove_from(x, damped_);
    const double left = pencil_.length(x);
    if (!(left > 0.5)) return false;
    x /= left;
    for (int polish = 0; polish < 3; ++polish) {
      const PairQuality pair = pencil_.quality_of(x);
      if (!is_in_reach(pair)) return false;
      if (pair.residual <= 1e-11 * pair.size + 1e-13 * std::abs(shifted_.shift())) {
        locked_.add(pencil_, x, pair.value);
        return true;
      }
      if (polish == 0) unsound_value_ = pair.value;
      inverse_iteration(x);
    }
    return false;
  }

  /// Lanczos's recurrence on T from a random vector, for as long as `wants_more(alpha, beta)`. It
  /// keeps no basis, since only its numbers are read.
  template <class WantsMore>
  void run_recurrence(const WantsMore& wants_more) {
    HostVector v = random_vector();
    HostVector previous = v;
    HostVector weighted;
    HostVector w;
    for (double beta = 0;;) {
      if (pencil_.has_mass()) weighted = pencil_.m_times(v);
      const HostVector& image = pencil_.has_mass() ? weighted : v;
      check_interrupt();
      w = image;
      shifted_.solve(w);
      w -= beta * previous;
      const double alpha = w.dot(image);
      w -= alpha * v;
      // Projecting the result alone keeps the recurrence outside the locked vectors.
      locked_.remove_from(w);
      beta = pencil_.length(w);
      if (!wants_more(alpha, beta) || !(beta > 1e-12 * std::abs(alpha))) return;
      previous.swap(v);
      v = w * (1 / beta);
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
    if (locked_.size() < k_) return k_ - locked_.size();
    if (locked_.size() == pencil_.side()) return 0;
    std::vector<double> sorted = locked_.values();
    std::ranges::sort(sorted);
    // Only a further copy of a value that is clearly below the last would change the result.
    const double last = sorted[k_ - 1];
    const double clearly = last - 1e-11 * (last - shifted_.shift()) - rounding_;
    const Eigen::Index below = std::ranges::lower_bound(sorted, clearly) - sorted.begin();
    // If the latest search left the k-th value as it was, no smaller one is missing.
    if (below == 0 || std::exchange(last_when_checked_, last) == last) return 0;
    const double level = sorted[below - 1] + 0.02 * (last - sorted[below - 1]);
    // The signs of the factors have shown that nothing is missing below the shift.
    if (level <= shifted_.shift()) return 0;
    return may_reach(shifted_.growth_at(level)) ? k_ - below : 0;
  }

  bool try_shift(double shift) {
    const ShiftedPencil before = shifted_;
    if (!shifted_.try_shift(pencil_, shift, locked_.values())) return false;
    if (lowest_above(before.shift()) < shift) left_behind_.push_back(before);
    locked_.keep_smallest(locked_.size());
    damped_ = locked_.count_damped(pencil_, shift);
    return true;
  }

  double lowest_above(double shift) const {
    double lowest = INFINITY;
    for (const double value : locked_.values()) {
      if (value >= shift) lowest = std::min(lowest, value);
    }
    return lowest;
  }

  /// Brings a shift that dwarfs the next eigenvalue to the size of that.
  bool leap(double next) {
    const double size = std::abs(next) + pencil_.small_entry;
    if (!(-shifted_.shift() > 0.1 * farthest_shift * size)) return false;
    // A round factor could make a pivot exactly zero.
    double shift = -std::numbers::pi * size;
    while (4 * shift > shifted_.shift()) {
      if (try_shift(shift)) return true;
      shift *= 16;
    }
    return false;
  }

  /// Moves the shift most of the way to `estimate`, which is at least the next eigenvalue.
  bool approach(double estimate) {
    const double distance = estimate - shifted_.shift();
    if (!std::isfinite(distance) || distance <= 1e-8 * std::abs(shifted_.shift())) return false;
    return std::ranges::any_of(std::array{0.004, 0.03, 0.26, 0.9}, [&](double share) {
      return try_shift(estimate - share * distance);
    });
  }

  /// After a failed search: factorises, moves the shift nearer, or else allows more work.
  /// Eigenvalues converge slowly if they are much nearer to each other than to the shift.
  void make_search_easier() {
    last_when_checked_ = NAN;
    if (!shifted_.has_factors()) {
      shifted_ = ShiftedPencil(pencil_);
      return;
    }
    Tridiagonal matrix;
    run_recurrence([&](double alpha, double beta) {
      matrix.add(alpha, beta);
      return matrix.diagonal.size() < 40;
    });
    const double shift = shifted_.shift();
    const double next = shift + 1 / matrix.eigenvalues().maxCoeff();
    const double lowest = std::min(next, lowest_above(shift));
    if (leap(next) || (unsound_value_ && approach(*unsound_value_))) return;
    if (lowest - shift > 0.7 * (next - shift) && approach(lowest)) return;
    // Indefinite factors are dear, so a larger basis is tried first.
    if (effort_ > 0 && lowest < next && approach(next)) return;
    ++effort_;
  }

  const Pencil& pencil_;
  Eigen::Index k_;
  int plain_restarts_;
  ShiftedPencil shifted_;
  std::vector<ShiftedPencil> left_behind_;  ///< Those that serve the gradients of passed pairs.
  double rounding_;                         ///< Eigenvalues below this cannot be told from zero.
  LockedPairs locked_;
  Eigen::Index damped_ = 0;              ///< See `LockedPairs::count_damped`.
  std::optional<double> unsound_value_;  ///< Of a pair whose residual the latest search refused.
  double last_when_checked_ = NAN;
  int effort_ = 0;  ///< Each step doubles the basis, and allows four times the restarts.
  std::uint64_t draws_ = 0;
};

/// Outside the span of V, A - value M is positive definite, and near the shifted matrix. So
/// conjugate gradients converge as fast as the eigenvalues did.
std::optional<HostVector> solve_by_shifted_factors(const Pencil& pencil,
                                                   const ShiftedPencil& shifted,
                                                   const LockedPairs& locked, HostVector r,
                                                   double value, double resolution) {
  const Eigen::Index damped = locked.count_damped(pencil, shifted.shift());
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
    HostVector z = r;
    if (shifted.has_factors()) shifted.solve(z);
    locked.remove_from(z, damped);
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

}  // namespace

PencilEigenpairs smallest_by_shift_invert(const std::shared_ptr<const Pencil>& pencil,
                                          Eigen::Index k) {
  auto [locked, shifts] = EigenpairSearch(*pencil, k).result();
  PencilEigenpairs found{HostVector::Map(locked.values().data(), k), locked.vectors(), {}};
  found.solve_outside = [pencil, shifts = std::move(shifts), locked = std::move(locked)](
                            const HostVector& g, double value, double resolution) {
    auto nearest = shifts.end() - 1;
    while (nearest != shifts.begin() && nearest->shift() > value) --nearest;
    return solve_by_shifted_factors(*pencil, *nearest, locked, g, value, resolution);
  };
  return found;
}

}  // namespace sievegrad::detail
