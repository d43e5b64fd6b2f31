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

Slope with_other_sides(const FlatFunction& f, Int variable, Int output, Slope slope, double claim) {
  constexpr int fewest_directions = 6;
  constexpr int most_directions = 32;
  constexpr double distance = 16;  // In steps, so that a step does not cross the tie again.
  const double noise = slope.scatter;
  const double miss = slope.miss(claim);
  const double shortest = std::clamp(8 * noise / (f.tolerances().rtol * miss * f.scale(variable)),
                                     f.residue(), 0.01 / distance);
  struct Side {
    double slope;
    double rise;  ///< Of the output, from the point to there.
  };
  const auto side_at = [&](const Numbers& direction, double relative_step) {
    Numbers x(direction.size());
    for (Int j = 0; j < std::ssize(x); ++j)
      x[j] = f.moved(j, distance * relative_step * direction[j] * f.scale(j));
    const double centre = x[variable] - f.point()[variable];
    const double step = relative_step * f.scale(variable);
    const double above = x[variable] = f.moved(variable, centre + step);
    const double upper = f.at(x)[output];
    const double below = x[variable] = f.moved(variable, centre - step);
    const double lower = f.at(x)[output];
    return Side{(upper - lower) / (above - below), (upper + lower) / 2 - f.value()[output]};
  };
  const double step = shortest * f.scale(variable);
  const double rounding = noise / step;
  Slope sides = slope;
  // If the variable itself meets a kink on the way out, the terms may only nearly tie.
  bool starts_at_point = slope.reach >= distance * step;
  std::mt19937_64 random;
  int directions = 4 * rounding < miss ? fewest_directions : 0;
  for (int number = 0; number < directions && sides.miss(claim) > sides.bound; ++number) {
    const Numbers direction =
        tie_breaking_direction(std::ssize(f.point()), variable, number, random);
    const Side near = side_at(direction, shortest);
    if (!(slope.miss(near.slope) > 4 * (rounding + slope.bound) + miss / 8)) continue;
    // On a curve the slope changes with the distance. On a side of a kink it stays, and the output
    // rises in a straight line from the point.
    const Side far = side_at(direction, 4 * shortest);
    const double bound = rounding + std::abs(far.slope - near.slope);
    if (!(slope.miss(near.slope) > 4 * bound)) continue;
    starts_at_point = starts_at_point && std::abs(far.rise - 4 * near.rise) <= miss * step;
    directions = most_directions;
    sides.low = std::min(sides.low, near.slope);
    sides.high = std::max(sides.high, near.slope);
    sides.bound = std::max(sides.bound, bound);
  }
  if (starts_at_point || sides.miss(claim) > 4 * sides.bound) return sides;
  // Another side would bear the claim out, but it may not reach the point.
  slope.bound = miss;
  return slope;
}

}  // namespace sievegrad::detail
