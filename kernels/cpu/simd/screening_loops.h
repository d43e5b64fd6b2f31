#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

/// The norm of a rounded row. Its elements then fit 16 bits, and the dot of two such rows 32.
inline constexpr double screened_norm = 32000;

/// A product of float32 rows that are rounded to 16-bit integers, two to a word. They are null
/// where that would be no faster than float32.
struct ScreeningLoops {
  /// Also writes what one step of each row's integers is worth, which is NaN if the row is
  /// too large or not finite.
  void (*round)(Panel in, Int rows, Int columns, Panel out, float* units) = nullptr;
  /// The sums are int32.
  GemmLoop multiply = nullptr;
  /// Turns each sum, in its place, into the float32 (sum + margin) unit units[i].
  void (*bound)(void* sums, Int count, float margin, float unit, const float* units) = nullptr;
};
ScreeningLoops screening_loops();

}  // namespace sievegrad::detail::tuned
