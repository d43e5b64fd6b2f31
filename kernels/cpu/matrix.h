#pragma once

#include "simd/loops.h"

namespace sievegrad::detail::tuned {

/// Two strided dimensions of any dtype. Steps count bytes.
struct Matrix {
  char* data = nullptr;
  Int rows = 0;
  Int columns = 0;
  Int row_step = 0;
  Int column_step = 0;
  Int size = 0;  ///< Of one element.

  /// The last two dimensions of a view.
  static Matrix of(const View& view) {
    const Int last = view.shape.size() - 1;
    const Int size = element_size(view.dtype);
    return {view.as<char>(),           view.shape[last - 1],
            view.shape[last],          view.strides[last - 1] * size,
            view.strides[last] * size, size};
  }

  /// The same shape in other memory.
  Matrix laid_on(Panel panel) const { return {panel.data, rows, columns, panel.pitch, size, size}; }
  Matrix transposed() const { return {data, columns, rows, column_step, row_step, size}; }
  /// A part of the matrix, which is cut short at its edges.
  Matrix block(Int row, Int column, Int height, Int width) const {
    return {data + row * row_step + column * column_step,
            std::min(height, rows - row),
            std::min(width, columns - column),
            row_step,
            column_step,
            size};
  }
  bool has_contiguous_rows() const { return column_step == size || columns == 1; }
  Panel panel() const { return {data, row_step}; }
  View view(DType dtype) const {
    return {data, dtype, {rows, columns}, {row_step / size, column_step / size}};
  }
};

/// Copies on one thread. Both have one shape and element size, and coincide or do not overlap.
void copy_matrix(Matrix from, Matrix to);

/// Copies into a panel, and fills the rest of each of its rows with zeros.
void pack(const Matrix& from, Panel to);

/// Calls `body` with an unsigned integer of `size` bytes.
template <class Body>
void with_word_of_size(Int size, const Body& body) {
  if (size == 1) return body(std::uint8_t{});
  if (size == 2) return body(std::uint16_t{});
  if (size == 4) return body(std::uint32_t{});
  body(std::uint64_t{});
}

}  // namespace sievegrad::detail::tuned
