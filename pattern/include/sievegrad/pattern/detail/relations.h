#pragma once

// New patterns from old ones, and the maps that carry values between them.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/pattern.h>

namespace sievegrad::detail {

/// The keys, in `form`, of the cells that hold `pattern`'s entries. They may repeat.
Array keys_in(const Form& form, const Pattern& pattern);

/// A copy of each entry for each place that it takes when broadcast to `shape`.
Pattern expanded(const Pattern& pattern, const Shape& shape);

// Results have `a`'s form, and are `a` itself if they store the same.
/// For patterns of one shape.
Pattern pattern_union(const Pattern& a, const Pattern& b);
/// For patterns with the same cells.
Pattern pattern_intersection(const Pattern& a, const Pattern& b);

/// For each cell of `target`, that cell of `source`, if it is stored. They have the same cells.
IndexMap cells_in(const Pattern& source, const Pattern& target);
/// For each scalar of `target`, that scalar of `source`, whose shape broadcasts to the target's.
IndexMap entries_in(const Pattern& source, const Pattern& target);

// These two are kept with the pattern.
/// For each stored cell, its row-major position in the grid.
const IndexMap& cells_in_grid(const Pattern& pattern);
/// For each stored scalar, its element in a row-major array that broadcasts to the pattern's shape.
const IndexMap& elements_in(const Shape& shape, const Pattern& pattern);

}  // namespace sievegrad::detail
