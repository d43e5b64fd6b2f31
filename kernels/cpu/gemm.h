#pragma once

#include <functional>

#include "matrix.h"
#include "simd/bitmap_loops.h"

namespace sievegrad::detail::tuned {

/// c = a b for each item of a batch. No dimension is empty.
struct DenseProduct {
  DType dtype;
  Matrix a;
  Matrix b;
  Matrix c;  ///< It is contiguous, unless there is `take_c`.
  Int count = 1;
  Int a_step = 0;  ///< In bytes, from one item to the next.
  Int b_step = 0;

  // A matrix that is never held whole has a shape but no data. These functions write or read its
  // blocks, in the accumulation dtype, from any thread. The batch then has one item.
  std::function<void(const FullBlock&)> fill_a{};
  std::function<void(const FullBlock&)> fill_b{};
  std::function<void(Int row, Int column, const Matrix& block, int thread)> take_c{};
};

void multiply_dense(const DenseProduct& product);

}  // namespace sievegrad::detail::tuned
