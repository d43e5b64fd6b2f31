#pragma once

// An entry's key is row * columns + column in its Structure, so canonical order is ascending keys.
// Structure functions sort and search keys with the index kernels, and so run on every device.
// Shapes are refused long before a key could overflow.

#include <sievegrad/core/detail/pattern.h>

namespace sievegrad::detail {

/// int64 vectors, in the tensor's own orientation.
struct Coordinates {
  Array rows;
  Array columns;
};

/// For each position below `count`, the segment of the ascending `offsets` that holds it.
Array segment_of_each(const Array& offsets, Int count);

Coordinates coordinates(const Pattern& pattern);
Array keys(const Pattern& pattern);
/// The keys that `at` has in a matrix of `shape` and `layout`, and the reverse.
Array keys_of(const Coordinates& at, const Shape& shape, Layout layout);
Coordinates coordinates_of(const Array& keys, const Shape& shape, Layout layout);

/// The pattern of ascending, distinct keys.
Pattern pattern_from_keys(const Array& keys, const Shape& shape, Layout layout,
                          DType shown_index_dtype = int64);
/// The pattern of canonical int64 arrays, which it may keep.
Pattern pattern_from_compressed(const Array& offsets, const Array& indices, const Shape& shape,
                                Layout layout, DType shown_index_dtype);
Pattern transfer(const Pattern& pattern, Device device);

/// True at the first of each run of equal keys.
Array run_starts(const Array& sorted_keys);
/// Sorted, without duplicates.
Array distinct(const Array& keys);
/// Where each needle is among the sorted, distinct keys, or -1.
Array find_keys(const Array& sorted_keys, const Array& needles);

}  // namespace sievegrad::detail
