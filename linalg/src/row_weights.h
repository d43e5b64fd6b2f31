#pragma once

// The norms in which iterations measure residuals, so that no row can hide the others. Vectors are
// [items, rows, columns], for a block-diagonal matrix with an item in each block.

#include <sievegrad/core/detail/pattern.h>

namespace sievegrad::detail {

/// Multipliers for the rows of a matrix, as [items, rows, 1].
struct RowWeights {
  /// One over the sum of each row's magnitudes.
  Array plain;
  /// The same once the columns are scaled too, since a huge column makes its rows look huge.
  Array balanced;
};

/// For the matrix, and for its transpose. `sizes` and `diagonal` hold the entries' magnitudes.
std::array<RowWeights, 2> row_weights(const Pattern& matrix, const Array& sizes,
                                      const Array& diagonal);

/// `weights`, scaled for each column of `b` so that it has a weighted norm of 1.
Array relative_to(const Array& b, const Array& weights);

Array product_by_items(const Pattern& matrix, const Array& values, const Array& x);
Array nonzero_or_one(const Array& x);

}  // namespace sievegrad::detail
