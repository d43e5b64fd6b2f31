#pragma once

#include <sievegrad/core/detail/view.h>

// Patterns are built from these. They work on vectors, which are int64 unless stated.
#define SIEVEGRAD_SORTING_KERNELS(KERNEL)                                                   \
  /* out[i] = i. */                                                                         \
  KERNEL(void iota(const View& out))                                                        \
  /* The sort is stable and ascending: sorted[i] = keys[order[i]]. */                       \
  KERNEL(void sort(const View& keys, const View& sorted, const View& order))                \
  /* out[i] = in[0] + ... + in[i]. */                                                       \
  KERNEL(void cumsum(const View& in, const View& out))                                      \
  /* out[i] = the count of elements of `sorted` below needles[i]. */                        \
  KERNEL(void lower_bound(const View& sorted, const View& needles, const View& out))        \
  /* The ascending positions of the true elements of a bool `mask`. `out` has that many. */ \
  KERNEL(void nonzero(const View& mask, const View& out))
