#pragma once

// New patterns from old ones, and the maps that carry values between them.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/pattern.h>

namespace sievegrad::detail {

/// The same entries in `layout`.
Pattern relaid(const Pattern& pattern, Layout layout);

// For patterns of one shape. Results have `a`'s layout.
Pattern pattern_union(const Pattern& a, const Pattern& b);
Pattern pattern_intersection(const Pattern& a, const Pattern& b);

/// For each entry of `target`, the entry of `source` at the same coordinates, if there is one.
IndexMap entries_in(const Pattern& source, const Pattern& target);

/// For each entry of `pattern`, its element in a row-major matrix of `shape`, whose sizes are the
/// pattern's or 1.
IndexMap elements_in(const Shape& shape, const Pattern& pattern);

}  // namespace sievegrad::detail
