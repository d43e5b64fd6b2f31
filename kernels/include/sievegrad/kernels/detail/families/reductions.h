#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/detail/op_codes.h>

// Reductions of dense arrays.
#define SIEVEGRAD_REDUCTION_KERNELS(KERNEL)                                                      \
  /* [outer, n, inner] to [outer, inner], in one dtype. Sum and Prod take floating dtypes and */ \
  /* int64, and n may be 0. Long sums go through a fixed tree. Max and Min propagate NaN. */     \
  KERNEL(void reduce(ReduceOp op, const View& in, const View& out))                              \
  /* As `reduce` with Max or Min, giving the first such position as int64. NaN wins. */          \
  KERNEL(void arg_reduce(ReduceOp op, const View& in, const View& out))                          \
  /* Softmax, or its logarithm, of each row of a floating [rows, n]. */                          \
  KERNEL(void softmax(bool log, const View& in, const View& out))
