#pragma once

#include <sievegrad/kernels/detail/families/products.h>

#include <vector>

#include "elements.h"

namespace sievegrad::detail {

/// Calls `visit(k, column)` for each stored entry of one row.
template <class Visit>
void for_each_in_row(const CompressedRows& pattern, Int row, const Visit& visit) {
  const Int end = index_at(pattern.offsets, pattern.index_dtype, row + 1);
  for (Int k = index_at(pattern.offsets, pattern.index_dtype, row); k < end; ++k) {
    visit(k, index_at(pattern.indices, pattern.index_dtype, k));
  }
}

/// Calls `visit(k, row, column)` for each stored entry.
template <class Visit>
void for_each_entry(const CompressedRows& pattern, const Visit& visit) {
  for (Int row = 0; row < pattern.rows; ++row) {
    for_each_in_row(pattern, row, [&](Int k, Int column) { visit(k, row, column); });
  }
}

/// `count` contiguous floating elements as doubles. Null gives zeros.
inline std::vector<double> as_doubles(const void* data, DType dtype, Int count) {
  std::vector<double> numbers(count);
  with_floating_type(dtype, [&]<class T>(T) {
    for (Int i = 0; data != nullptr && i < count; ++i)
      numbers[i] = term(static_cast<const T*>(data)[i]);
  });
  return numbers;
}

inline std::vector<double> as_doubles(const View& view) {
  return as_doubles(view.data, view.dtype, view.numel());
}

/// Rounds the numbers into contiguous floating elements.
inline void store_doubles(const std::vector<double>& numbers, void* data, DType dtype) {
  with_floating_type(dtype, [&]<class T>(T) {
    for (std::size_t i = 0; i < numbers.size(); ++i)
      static_cast<T*>(data)[i] = narrow<T>(numbers[i]);
  });
}

}  // namespace sievegrad::detail
