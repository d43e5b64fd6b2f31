#pragma once

#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/detail/geometry.h>

namespace sievegrad::detail::compute {

/// A contiguous array seen with another shape.
inline View seen_as(const Array& x, const Shape& shape) {
  return {x.view().data, x.dtype(), shape, contiguous_strides(shape)};
}

/// A contiguous array as [outer, n, inner], where n spans the dimensions `first` to `last`.
inline View folded(const Array& x, Int first, Int last) {
  return seen_as(x, {product(x.shape(), 0, first), product(x.shape(), first, last + 1),
                     product(x.shape(), last + 1, x.rank())});
}

}  // namespace sievegrad::detail::compute
