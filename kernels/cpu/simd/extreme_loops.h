#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

/// The arrays of families/extremes.h, and the lines of the matrix that a pass follows.
struct ExtremeLines {
  const void* offsets = nullptr;
  const void* indices = nullptr;
  /// Each entry's position among the values, or null if that is its own.
  const void* sources = nullptr;
  const void* values = nullptr;
  Int width;
  const void* x;
  void* y;
  std::int32_t* ties = nullptr;
  const void* shares = nullptr;
  void* gradient = nullptr;
};

/// `ToFactor` follows the matrix's columns, and the others its rows.
enum class ExtremePass : std::uint8_t { Largest, Smallest, ToValues, ToFactor };

using ExtremeLoop = void (*)(const ExtremeLines& job, Int begin, Int end);
ExtremeLoop extreme_loop(ExtremePass pass, DType dtype, DType index_dtype);

}  // namespace sievegrad::detail::tuned
