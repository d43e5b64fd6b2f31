#pragma once

// Work on int64 vectors with the index kernels, which therefore runs on every device. On the meta
// device, a search finds nothing, so checks pass, and whatever values would select is empty.

#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/scalar.h>

#include <optional>

namespace sievegrad::detail {

/// Whether some element is true. Unset on the meta device.
std::optional<bool> any_true(const Array& mask);
/// The position of the first element that is known to be true, in row-major order, or -1.
Int first_true(const Array& mask);
/// The element at such a position, on the host.
Scalar element_at(const Array& x, Int position);
/// Whether each key is above the one before it. The meta device takes that for granted.
bool ascends(const Array& keys);
/// True at the first of each run of equal keys.
Array run_starts(const Array& sorted_keys);
/// Sorted, without duplicates.
Array distinct(const Array& keys);
/// Where each needle is among the sorted, distinct keys, or -1.
Array find_keys(const Array& sorted_keys, const Array& needles);

/// A vector of keys that ascend as the elements do, with 0 for both zeros. Elements of up to four
/// bytes get keys of 32 bits. NaN gets the key `nan`, or else the largest.
Array order_keys(const Array& x, std::optional<Int> nan = {});
/// The order by `major`, and among equals by `minor`.
Array order_by(const Array& major, const Array& minor);

/// `vector` with one more element at its end.
Array appended(const Array& vector, Int last);
/// For each position below `count`, the segment of the ascending `offsets` that holds it.
Array segment_of_each(const Array& offsets, Int count);

/// Runs of consecutive numbers, laid end to end.
struct Ranges {
  Array offsets;  ///< Where each range starts, and the last one ends.
  Array owners;   ///< Each member's range.
  Array members;
};
/// The numbers from starts[i] up to ends[i], for each i. Too many are refused.
Ranges ranges(const Array& starts, const Array& ends);

struct Pairs {
  Array left;
  Array right;
};
/// The positions of every two equal keys, one from each side, in the order of the left ones.
Pairs join(const Array& left_keys, const Array& right_keys);

}  // namespace sievegrad::detail
