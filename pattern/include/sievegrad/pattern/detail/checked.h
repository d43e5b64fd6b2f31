#pragma once

// Where indices from users are checked.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/pattern.h>

#include <string_view>

namespace sievegrad::detail {

/// A private int64 copy of int32 or int64 indices. `what` names them in the error.
Array copy_indices(const Array& indices, std::string_view what);

/// Refuses a vector with an index outside [0, size), naming the first.
void check_index_range(const Array& indices, Int size, std::string_view what);

/// Refuses what is not the shape of a sparse matrix in `layout`.
void check_sparse_type(const Shape& shape, Layout layout);

struct CanonicalPattern {
  Pattern pattern;
  /// The stored entry that each given entry adds to. Undefined if they were in canonical order.
  IndexMap destinations;
};

/// Checks compressed indices, sorts them and merges duplicates.
CanonicalPattern checked_pattern(const Array& offsets, const Array& indices, const Shape& shape,
                                 Layout layout);

}  // namespace sievegrad::detail
