#pragma once

#include <sievegrad/core/detail/view.h>

#include <optional>

namespace sievegrad::detail {

/// The count of elements. Refuses negative sizes, and shapes whose product would not fit 63 bits.
Int checked_numel(const Shape& shape);

/// The product of the sizes from `first` up to `last`.
Int product(const Shape& shape, Int first, Int last);

/// The sizes from `first` up to `last`.
Shape part_of(const Shape& shape, Int first, Int last);
/// All but the last two sizes.
inline Shape batch_of(const Shape& shape) { return part_of(shape, 0, shape.size() - 2); }
Shape joined(Shape first, const Shape& second);
/// With sizes of 1 in front, up to `rank` dimensions.
Shape padded(Shape shape, Int rank);
Shape permuted(const Shape& shape, const Dims& order);
/// The order that undoes `order`.
Dims inverse_permutation(const Dims& order);
/// 0, 1, ... rank - 1.
Dims dims_below(Int rank);
/// The coordinates of a row-major position.
Shape index_at(Int position, const Shape& shape);

Shape contiguous_strides(const Shape& shape);

/// `dim` in [0, rank), counting a negative one from the end.
Int wrap_dim(Int dim, Int rank);

/// The common shape under NumPy's broadcasting rules.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Whether broadcasting takes `shape` to `target`.
bool broadcasts_to(const Shape& shape, const Shape& target);

/// Strides that show the same elements, in row-major order, as `shape`; none if that needs a copy.
std::optional<Shape> reshaped_strides(const View& view, const Shape& shape);

/// Elements from the first to one past the last that the view reaches.
Int extent(const View& view);

/// Whether the view is a permutation of a contiguous one.
bool is_packed(const View& view);

/// Whether two positions of the view may share an element.
bool may_repeat_elements(const View& view);

/// Whether the two show the same elements at the same positions.
bool is_same_view(const View& a, const View& b);

/// Whether the ranges of memory that the views span intersect.
bool may_overlap(const View& a, const View& b);

}  // namespace sievegrad::detail
