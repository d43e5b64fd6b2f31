#pragma once

#include "matrix.h"
#include "simd/two_of_four_loops.h"

namespace sievegrad::detail::tuned {

/// Some rows of a pattern, for a loop.
inline TwoOfFour rows_of(const TwoOfFour& pattern, Int first, Int count) {
  return {count, pattern.columns, pattern.positions + first * pattern.pitch()};
}

/// Scales and shifts sums of y's dtype that lie in rows of `width`, and stores them in `part`,
/// whose rows are y's from `first_row` on.
inline void store_with_epilogue(const TwoOfFourProduct& product, char* sums, Int width,
                                Int first_row, const Matrix& part) {
  const auto from_first = [&](const void* vector) {
    return vector == nullptr ? nullptr : static_cast<const char*>(vector) + first_row * part.size;
  };
  if (product.alpha != nullptr || product.bias != nullptr) {
    row_epilogue_loop(product.y.dtype)(sums, part.rows, width, from_first(product.alpha),
                                       from_first(product.bias));
  }
  copy_matrix(part.laid_on({sums, width * part.size}), part);
}

/// The int8 product, for a matrix that is not transposed and a processor that has `byte_loops`.
void multiply_bytes(const TwoOfFourProduct& product);

}  // namespace sievegrad::detail::tuned
