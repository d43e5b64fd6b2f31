#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

/// As a `Strip`, for dense rows of any length, each of which is read from end to end at once.
struct LongRows {
  const std::int32_t* offsets;
  const std::int32_t* indices;
  /// Where each entry's value and dot lie. Null if they are in the order of the entries.
  const std::int32_t* places;
  Int stored;
  Int columns;
  Panel gathered;
  const void* values;
  const void* bias;
  Panel sums;
  Panel own;
  void* dots;
  /// Whether to write the sums past the caches. Their rows are then whole, aligned cache lines.
  bool streams;
};

/// `space` holds one row, up to a whole vector.
using LongRowLoop = void (*)(const LongRows& job, Int first_row, Int end_row, void* space);
LongRowLoop long_row_loop(StripResult result, DType dtype);

}  // namespace sievegrad::detail::tuned
