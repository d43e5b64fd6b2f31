#pragma once

// Two ways in which the slope that short steps show along one variable is not the whole truth. Each
// has to be proven before it counts.

#include <optional>

#include "slopes.h"

namespace sievegrad::detail {

struct Stairs {
  double width = 0;  ///< A step that passes a jump on both sides.
  double height = 0;
};

/// Rounding inside a function, as in (1 + x) - 1, turns part of its slope into jumps. Finds a jump
/// on each side of the point, such that they take the slope from `local` towards `trend`.
std::optional<Stairs> find_stairs(const FlatFunction& f, Int variable, Int output,
                                  const Slope& local, double trend);

/// Where three or more terms tie, as in a median, one variable alone does not reach every side of
/// the kink. Widens `slope` towards `claim` by the limits of the slopes from other directions, each
/// measured as close to the point as `precision` allows.
Slope with_other_sides(const FlatFunction& f, Int variable, Int output, const Slope& slope,
                       double claim, double precision);

}  // namespace sievegrad::detail
