#pragma once

// Numerical slopes with error bounds, by Richardson extrapolation over a ladder of steps. Nothing
// here knows what backward claims.

#include "flat_function.h"

namespace sievegrad::detail {

/// Of neighbouring steps. No small fraction is close to it, so rounded outputs cannot look linear.
inline constexpr double step_ratio = 4.23606797749979;

struct Slope {
  /// The two are equal, except on a kink, where they are the limits of the one-sided slopes.
  double low = NAN;
  double high = NAN;
  double bound = HUGE_VAL;  ///< On the error of both.
  double scatter = 0;       ///< How far the samples lay from a smooth curve, noise included.
  double reach = 0;         ///< The longest step that told of the same slope.

  double middle() const { return low + (high - low) / 2; }
  double size() const { return std::max(std::abs(low), std::abs(high)); }
  /// How far `claim` lies outside. It is negative between the slopes of a kink.
  double miss(double claim) const { return std::max(low - claim, claim - high); }
  /// Whether zero explains the samples as well.
  bool is_unseen() const { return size() <= 2 * bound; }
};

/// Finds one output's slope from ever longer steps. Short steps are noisy, but they alone tell of
/// the point itself. So a longer one is believed only while all shorter ones agree with it.
class Extrapolation {
 public:
  /// If `knows_noise`, samples that scatter far more than it show a shape of the function, and
  /// longer steps, which would smooth that away, are not believed.
  explicit Extrapolation(bool knows_noise) : knows_noise_(knows_noise) {}

  /// `up` and `down` are the output's changes over `step` to either side.
  void add(double step, double up, double down, double noise, bool may_be_kink);

  const Slope& best() const { return best_; }
  /// Whether the function has begun to bend, so that longer steps are of no use.
  bool is_done() const { return is_done_; }

 private:
  Slope best_;
  // These describe the previous step.
  double step_ = 0;
  double central_ = 0;
  double bend_ = 0;
  double slope_ = NAN;
  double gap_ = NAN;
  double roughness_ = 0;
  bool knows_noise_;
  bool is_done_ = false;
};

/// The slopes of all outputs along one variable.
using Column = std::vector<Slope>;

/// From steps between `shortest` and `longest`. Where rounding adds to the function's own noise,
/// `noise` is a lower bound on it.
Column measure_column(const FlatFunction& f, Int variable, double shortest, double longest,
                      const Numbers* noise = nullptr);

/// A lower bound on the largest slope that the column shows clearly.
double steepest(const Column& column);

}  // namespace sievegrad::detail
