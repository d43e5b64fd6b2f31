#pragma once

// A cell's key is its position in the grid, by rows or by columns as the layout goes, so canonical
// order is ascending keys. Shapes are refused before a key could overflow.

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/pattern/detail/coordinates.h>

namespace sievegrad::detail {

Array keys(const Pattern& pattern);
/// The keys of cells of `form`'s grid, and the reverse.
Array keys_of(const Coordinates& cells, const Form& form);
Coordinates cells_of(const Array& keys, const Form& form);

/// Where the stored cells are in the grid.
Coordinates cells(const Pattern& pattern);
/// Where the stored scalars are in the tensor, in the order of its values.
Coordinates coordinates(const Pattern& pattern);

/// The pattern of ascending, distinct keys, which it may keep.
Pattern pattern_from_keys(const Array& keys, const Form& form);
/// The pattern of canonical, stacked rows, which it may keep. COO has keys and no offsets.
Pattern pattern_from_rows(const Array& offsets, const Array& indices, const Form& form);
/// A pattern on the meta device, with that many cells or an unknown count. 2:4 has its own.
Pattern meta_pattern(const Form& form, std::optional<Int> cells);
/// What `build` gives, which the caller knows to have that form and, if set, that many cells. The
/// meta device needs no more than that, and does not call `build`.
template <class Build>
Pattern pattern_on(Device device, const Form& form, std::optional<Int> cells, const Build& build) {
  return device.is_meta() ? meta_pattern(form, cells) : build();
}
Pattern transfer(const Pattern& pattern, Device device);

}  // namespace sievegrad::detail
