#pragma once

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The pattern of a weight whose cells, scalars or blocks, can come and go one by one.
const Pattern& rewirable_pattern(const Tensor& weight);

/// A user's positions in the values: checked, ascending and distinct.
Array dropped_positions(const Pattern& pattern, const Tensor& drop);

/// Refuses a count of cells to pick that the sparse `weight` does not leave unstored.
void check_unstored_count(const Tensor& weight, Int count);

/// Keys of `pattern`'s layout as a tensor of [dimensions, count] coordinates.
Tensor coordinate_tensor(const Array& keys, const Pattern& pattern);

/// As a vector, and not in a half type, whose sums would tie.
Array magnitudes(const Array& values);
/// The sum of each cell's magnitudes, for values of [cells, cell...].
Array cell_magnitudes(const Array& values);

/// The cells of a pattern's grid, stored or not.
Int cell_count(const Pattern& pattern);
/// What messages call them.
inline std::string_view cells_name(const Pattern& pattern) {
  return pattern.form().has_blocks() ? "blocks" : "entries";
}

}  // namespace sievegrad::detail
