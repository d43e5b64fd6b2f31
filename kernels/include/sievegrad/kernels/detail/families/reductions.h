#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/detail/op_codes.h>

// Reductions of dense arrays.
#define SIEVEGRAD_REDUCTION_KERNELS(KERNEL)                                                    \
  /* [outer, n, inner] to [outer, inner]. Sum and Prod allow an n of 0, and give int64 or a */ \
  /* floating dtype with the input's accumulator. Long sums go through a fixed tree. */        \
  /* Max and Min keep the dtype, and propagate NaN. */                                         \
  KERNEL(void reduce(ReduceOp op, const View& in, const View& out))                            \
  /* As `reduce` with Max or Min, giving the first such position as int64. NaN wins. */        \
  KERNEL(void arg_reduce(ReduceOp op, const View& in, const View& out))
