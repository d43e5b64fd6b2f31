#pragma once

#include "elements.cuh"

namespace sievegrad::detail::gpu {

/// A matrix with any strides, whose dtype is known at run time.
struct AnyMatrix {
  explicit AnyMatrix(const View& matrix)
      : elements(matrix), row_stride(matrix.strides[0]), column_stride(matrix.strides[1]) {}

  template <class C>
  __device__ C load(Int row, Int column) const {
    return elements.load<C>(row * row_stride + column * column_stride);
  }

  template <class C>
  __device__ void store(Int row, Int column, C value) const {
    elements.store(row * row_stride + column * column_stride, value);
  }

  Elements elements;
  Int row_stride;
  Int column_stride;
};

inline View swapped_sides(const View& matrix) {
  return {matrix.data,
          matrix.dtype,
          {matrix.shape[1], matrix.shape[0]},
          {matrix.strides[1], matrix.strides[0]}};
}

}  // namespace sievegrad::detail::gpu
