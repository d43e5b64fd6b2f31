#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

inline constexpr Int widest_narrow_product = 8;

/// Work on the entries (i, j) of compressed rows, with dense matrices whose rows have 2, 4 or 8
/// elements and no gaps.
struct NarrowJob {
  const void* offsets;
  const void* indices;
  void* values;     ///< Dots are written here.
  void* by_row;     ///< It has a row for each i.
  void* by_column;  ///< It has a row for each j.
  const void* bias = nullptr;
  // Only PullUnpadded reads these two.
  Int width = 0;    ///< Of the dense rows.
  Int columns = 0;  ///< The count of rows of `by_column`.
};

enum class NarrowStep : std::uint8_t {
  Pull,          ///< by_row[i] = bias[i] + the sum of values[k] by_column[j].
  PullUnpadded,  ///< The same, for rows of 3, 5, 6 or 7 elements and no gaps.
  Push,          ///< by_column[j] += values[k] by_row[i].
  Dots,          ///< values[k] = dot(by_row[i], by_column[j]).
};

using NarrowLoop = void (*)(const NarrowJob& job, Int first_row, Int end_row);
/// The indices are int32.
NarrowLoop narrow_loop(NarrowStep step, DType dtype, Int width);

}  // namespace sievegrad::detail::tuned
