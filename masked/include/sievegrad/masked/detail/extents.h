#pragma once

// Operations that treat the ends of a sequence specially, such as padding and pooling, must find
// each item's own ends in a padded batch. The items of a strided, masked tensor lie along its first
// dimension.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// Where each item lies along a dimension, from its first present entry to its last. Both are int64
/// of [items, 1], and 0 for an item that is wholly absent.
struct Extents {
  Array first;
  Array length;
};
Extents extents_along(const Tensor& x, Int dim);

inline constexpr Int absent_source = -1;
inline constexpr Int border_source = -2;

/// Gives each item the entries at its own `sources` along `dim`, which are int64 of [items, size].
/// A border holds `value`, and is present where the line along `dim` has a present entry.
Tensor picked_by_item(const Tensor& x, Int dim, const Array& sources, Scalar value = 0);

}  // namespace sievegrad::detail
