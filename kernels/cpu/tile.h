#pragma once

// The loops in simd/ take no half types, so kernels convert halves a tile at a time, in a cache.

#include <sievegrad/core/detail/host_buffer.h>

#include "parallel.h"
#include "simd/loops.h"

namespace sievegrad::detail::tuned {

/// Some elements of a contiguous array, in their accumulation dtype: scratch space for halves, and
/// the array's own memory for other dtypes. A null array gives null.
class Tile {
 public:
  Tile(const void* array, DType dtype, Int first, Int count)
      : stored_(array == nullptr
                    ? nullptr
                    : static_cast<char*>(const_cast<void*>(array)) + first * element_size(dtype)),
        dtype_(dtype) {
    if (array != nullptr && is_half(dtype)) scratch_ = HostBuffer<float>(count);
  }

  /// Where a loop writes the elements, before `store`.
  char* data() const {
    return scratch_.size() > 0 ? reinterpret_cast<char*>(scratch_.data()) : stored_;
  }

  /// Where a loop reads the elements.
  char* load() const {
    if (scratch_.size() > 0)
      convert(convert_loop(dtype_, float32), data(), stored_, scratch_.size());
    return data();
  }

  void store() const {
    if (scratch_.size() > 0)
      convert(convert_loop(float32, dtype_), stored_, data(), scratch_.size());
  }

 private:
  char* stored_;
  DType dtype_;
  HostBuffer<float> scratch_;
};

/// Calls `body(begin, end)` on runs of the rows from `first` up to `last`, which have about `width`
/// elements each. A run of halves is short enough to stay in a cache as a Tile.
template <class Body>
void for_each_tile(DType dtype, Int first, Int last, Int width, const Body& body) {
  constexpr Int tile_elements = 4096;
  const Int step = is_half(dtype) ? ceil_div(tile_elements, width) : last - first;
  for (Int row = first; row < last; row += step) body(row, std::min(row + step, last));
}

}  // namespace sievegrad::detail::tuned
