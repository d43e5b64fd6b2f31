#pragma once

#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

// For operands that may be undefined, which kernels take as null.
inline Array contiguous_if_defined(const Array& x) { return x.defined() ? contiguous(x) : x; }
inline View view_of(const Array& x) { return x.defined() ? x.view() : View(); }
template <class T = void>
T* data_of(const Array& x) {
  return x.defined() ? x.view().as<T>() : nullptr;
}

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
