#include "rough_points.h"

namespace sievegrad::detail {
namespace {

/// The first four break ties by position, as operations do, above and below unstored zeros. In
/// every other one of the rest the variable stays, so that it may lie between its rivals.
Numbers tie_breaking_direction(Int variables, Int variable, int number, std::mt19937_64& random) {
  Numbers direction(variables);
  for (Int j = 0; j < variables; ++j) {
    const double weight =
        j == variable && (number < 4 || number % 2 == 0) ? 0 : random_weight(random);
    const double order = (j < variable) == (number % 2 == 0) ? -1 : 1;
    direction[j] = number >= 4 ? weight : order * std::abs(weight) + (number < 2 ? 1.5 : -1.5);
  }
  return direction;
}

}  // namespace

std::optional<Stairs> find_stairs(const FlatFunction& f, Int variable, Int output,
                                  const Slope& local, double trend) {
  constexpr int halvings = 16;
  const double missing = trend - local.middle();
  Stairs stairs;
  for (const double side : {1, -1}) {
    // How far the output has run ahead of the local slope, as a length at the missing slope.
    const auto lead = [&](double step) {
      const double rise = f.along(variable, side * step)[output] - f.value()[output];
      return (side * rise - local.middle() * step) / missing;
    };
    std::array<double, 2> steps{0, f.exact_step(variable, local.reach)};
    std::array<double, 2> leads{0, lead(steps[1])};
    while (!(leads[1] >= steps[1] / 2)) {
      steps[1] = f.exact_step(variable, 3 * steps[1]);
      if (!(steps[1] > 0 && steps[1] <= f.longest_step(variable) / 2)) return {};
      leads[1] = lead(steps[1]);
    }
    stairs.width = std::max(stairs.width, steps[1]);
    // A jump keeps its height in an ever shorter interval, and a curve or a kink does not.
    const double least = std::max(leads[1] / 32, 2 * f.noise()[output] / std::abs(missing));
    for (int halving = 0; halving < halvings; ++halving) {
      const double middle = f.exact_step(variable, (steps[0] + steps[1]) / 2);
      const double there = lead(middle);
      const int end = there - leads[0] >= leads[1] - there ? 1 : 0;
      steps[end] = middle;
      leads[end] = there;
      if (!(leads[1] - leads[0] > least)) return {};
    }
    stairs.height = std::max(stairs.height, (leads[1] - leads[0]) * std::abs(missing));
  }
  return stairs;
}

Slope with_other_sides(const FlatFunction& f, Int variable, Int output, const Slope& slope,
                       double claim, double precision) {
  constexpr int fewest_directions = 6;
  constexpr int most_directions = 32;
  constexpr double distance = 16;  // In steps, so that a step does not cross the tie again.
  struct Side {
    double slope;
    double rise;  ///< Of the output, from the point to there.
  };
  const auto side_at = [&](const Numbers& direction, double step) {
    const double relative = distance * step / f.scale(variable);
    Numbers x(direction.size());
    for (Int j = 0; j < std::ssize(x); ++j) x[j] = f.moved(j, relative * direction[j] * f.scale(j));
    const double centre = x[variable] - f.point()[variable];
    const double above = x[variable] = f.moved(variable, centre + step);
    const double upper = f.at(x)[output];
    const double below = x[variable] = f.moved(variable, centre - step);
    const double lower = f.at(x)[output];
    return Side{(upper - lower) / (above - below), (upper + lower) / 2 - f.value()[output]};
  };
  const double step = std::max(slope.scatter / precision, f.residue() * f.scale(variable));
  const double rounding = slope.scatter / step;
  const double miss = slope.miss(claim);
  Slope sides = slope;
  std::mt19937_64 random;
  int directions = distance * step < f.scale(variable) / 8 ? fewest_directions : 0;
  for (int number = 0; number < directions && sides.miss(claim) > sides.bound; ++number) {
    const Numbers direction =
        tie_breaking_direction(std::ssize(f.point()), variable, number, random);
    const Side near = side_at(direction, step);
    if (!(slope.miss(near.slope) > 4 * (rounding + slope.bound) + miss / 8)) continue;
    // On a curve the slope changes with the distance, and on a side of a kink it stays. That side
    // must also reach the point, so a parabola through three of its values must lead back there.
    const Side middle = side_at(direction, 2 * step);
    const Side far = side_at(direction, 4 * step);
    const double bound = rounding + std::abs(middle.slope - near.slope);
    const double offset = (8 * near.rise - 6 * middle.rise + far.rise) / 3;
    const double noise =
        8 * (slope.scatter + f.tolerances().unit * std::abs(far.rise)) + miss * step / 100;
    if (!(slope.miss(near.slope) > 4 * bound && std::abs(offset) <= noise)) continue;
    directions = most_directions;
    sides.low = std::min(sides.low, near.slope);
    sides.high = std::max(sides.high, near.slope);
    sides.bound = std::max(sides.bound, bound);
  }
  return sides;
}

}  // namespace sievegrad::detail
