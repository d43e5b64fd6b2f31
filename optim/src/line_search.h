#pragma once

#include <sievegrad/core/detail/array.h>

#include <functional>

namespace sievegrad::detail {

/// The loss after a step of some length along a direction.
struct LinePoint {
  double length;
  double loss;
  double slope;  ///< Of the loss, in the length.
  Array gradient;
};

/// Seeks a point with a sufficient decrease and a flatter slope than at `start`, by Nocedal and
/// Wright's algorithms 3.5 and 3.6 with PyTorch's constants. It tries `first_length`, and then at
/// most `retries` others, and else returns the best. `scale` is the direction's largest magnitude.
LinePoint strong_wolfe_search(const std::function<LinePoint(double)>& point_at,
                              const LinePoint& start, double first_length, double scale,
                              Int retries);

}  // namespace sievegrad::detail
