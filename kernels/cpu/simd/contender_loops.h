#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

inline constexpr Int most_contenders = 256;

/// At most `most_contenders` scores, and what they must reach.
struct Contest {
  const void* scores;
  Int count;
  bool largest;
  /// One bar for all, or with a `shift` one for each.
  const void* bars;
  /// One number, which is added to every score. It goes with `largest` alone.
  const void* shift = nullptr;
};

/// Lists the positions of the scores that are no worse than their bar, and returns their count.
/// A NaN on either side is listed too. It takes float32, float64 and int64.
using ContenderLoop = Int (*)(const Contest& job, std::uint8_t* found);
ContenderLoop contender_loop(DType dtype);

}  // namespace sievegrad::detail::tuned
