#pragma once

// A Part names some elements of an array, without regard to how that array lies in memory. A view
// is a part of its base. So is a region that is written, and so are the rows that a lookup reads.

#include <sievegrad/core/detail/array.h>

namespace sievegrad::detail {

/// `length` evenly spaced positions along a dimension of `size`.
struct Window {
  Int dim = 0;
  Int size = 0;
  Int start = 0;
  Int length = 0;
  Int step = 1;

  Array of(const Array& x) const { return x.sliced(dim, start, length, step); }
};

/// A strided region of an array of shape `whole`, or a list of that region's slices. Strides and
/// offset count the array's elements in row-major order.
struct Part {
  /// All of an array.
  explicit Part(const Shape& all);
  /// The slices at the positions in `list` along the dimension `along`, when the array of shape
  /// `all` is reshaped to `seen`.
  Part(const Shape& all, const Shape& seen, Array list, Int along);

  bool is_listed() const { return positions.defined(); }
  /// The shape of the part's elements.
  Shape values_shape() const;
  /// Whether two positions of the region may be one element.
  bool may_repeat() const;

  // These three take a part that is not listed.
  Part sliced(const Window& window) const;
  Part permuted(const Dims& order) const;
  Part broadcast(const Shape& sizes) const;

  /// The same elements, as a list of positions in the flattened array.
  Part flattened(Device device) const;
  /// The same elements as a part of another array, of which this part's array is the region
  /// `outer`. `outer` is not listed.
  Part within(const Part& outer, Device device) const;

  Shape whole;
  Shape shape;
  Shape strides;
  Int offset = 0;
  /// An int32 or int64 vector, in which -1 means none. Undefined for the region itself.
  Array positions;
  Int dim = 0;
};

/// The part of `base` that a view of it shows. No two positions of `base` may share an element.
Part part_shown_by(const Array& view, const Array& base);

// These work outside the graph, on arrays of any strides, at the cost of the part.
/// Returns a view if strides can express the part, and else a copy.
Array read_part(const Array& x, const Part& part);
/// The part's elements must be distinct, and `values` must not overlap them.
void write_part(const Array& x, const Part& part, const Array& values);
void add_to_part(const Array& x, const Part& part, const Array& values);

}  // namespace sievegrad::detail
