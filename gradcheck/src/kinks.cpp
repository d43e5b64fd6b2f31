#include "kinks.h"

namespace sievegrad::detail {
namespace {

/// The range of one entry's slopes at points close by. Where three or more terms tie, moving one
/// variable does not show every side of the kink.
class Sides {
 public:
  Sides(const FlatFunction& f, Int variable, Int output, double closeness)
      : f_(f), variable_(variable), output_(output), closeness_(closeness) {
    const Differences here(f, variable, step_of(variable));
    low_ = std::fmin(here.left[output], here.right[output]);
    high_ = std::fmax(here.left[output], here.right[output]);
    margin_ = allowance(f.tolerances(), here.central[output]) + 2 * f.noise()[output] / here.step;
  }

  /// Looks at more points until the slope lies between two that are far apart.
  bool enclose(double slope) {
    constexpr int fewest_points = 6;
    constexpr int most_points = 24;
    for (; points_ < most_points; add_point()) {
      const bool jumps = width() > 2 * margin_;
      if (!jumps && points_ >= fewest_points) return false;
      if (jumps && slope >= low_ - margin_ && slope <= high_ + margin_) return true;
    }
    return false;
  }

  /// The same points, closer in. The slopes on a curve then draw together, and those at a kink
  /// stay.
  bool stay_apart() const {
    Sides closer(f_, variable_, output_, closeness_ / 8);
    while (closer.points_ < points_) closer.add_point();
    return closer.width() > width() / 2;
  }

 private:
  double step_of(Int j) const { return closeness_ * f_.tolerances().eps * f_.scale(j); }
  double width() const { return high_ - low_ - 2 * margin_; }

  void add_point() {
    // In steps: far enough for a tie between terms of unlike size, and at most a percent.
    const double distance = std::clamp(0.01 / f_.tolerances().eps, 6.0, 100.0);
    const int point = points_++;
    Numbers x = f_.point();
    for (Int j = 0; j < std::ssize(x); ++j) {
      const double weight = random_weight(random_);
      double side = j == variable_ && point % 2 == 0 ? 0 : weight;
      if (point <
          4) {  // Ties broken by position, as operations do, above and below unstored zeros.
        const double order = (j < variable_) == (point % 2 == 0) ? -1 : 1;
        side = (j == variable_ ? 0 : order * std::abs(weight)) + (point < 2 ? 1.5 : -1.5);
      }
      x[j] = f_.moved(j, distance * side * step_of(j));
    }
    const double centre = x[variable_] - f_.point()[variable_];
    const double above = x[variable_] = f_.moved(variable_, centre + step_of(variable_));
    const double upper = f_.at(x)[output_];
    const double below = x[variable_] = f_.moved(variable_, centre - step_of(variable_));
    const double slope = (upper - f_.at(x)[output_]) / (above - below);
    low_ = std::fmin(low_, slope);
    high_ = std::fmax(high_, slope);
  }

  const FlatFunction& f_;
  Int variable_;
  Int output_;
  double closeness_;
  std::mt19937_64 random_;
  int points_ = 0;
  double low_;
  double high_;
  double margin_;
};

}  // namespace

bool lies_on_a_kink(const FlatFunction& f, const Mismatch& entry) {
  Sides sides(f, entry.variable, entry.output, 1);
  return sides.enclose(entry.analytical) && sides.stay_apart();
}

}  // namespace sievegrad::detail
