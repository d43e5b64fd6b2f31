#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

/// Conversions between a half type and float32, in vectors.
struct HalfLoops {
  MapLoop elements = nullptr;
  void (*rows)(Panel in, Int rows, Int columns, Panel out) = nullptr;
};
/// They are null for other dtypes, and for targets that have no such loops.
HalfLoops half_loops(DType from, DType to);

}  // namespace sievegrad::detail::tuned
