#pragma once

#include <sievegrad/kernels/detail/families/products.h>

namespace sievegrad::detail {

/// Several matrices on one pattern, as the heads of graph attention are. Their values lie together,
/// as [entries, heads], and a dense operand is [rows or columns, heads, features].
struct HeadPattern {
  CompressedRows pattern;
  /// For each entry, its position among the values. Null if that is its own.
  const Int* order = nullptr;
};

}  // namespace sievegrad::detail

// In float32 or float64. No array is empty.
#define SIEVEGRAD_HEAD_KERNELS(KERNEL)                                                            \
  /* y[:, h] = A_h x[:, h], or with `transposed` A_h^T x[:, h]. */                                \
  KERNEL(void head_spmm(const HeadPattern& a, bool transposed, const View& values, const View& x, \
                        const View& y))                                                           \
  /* The value of entry (i, j) and head h is dot(u[i, h], v[j, h]). */                            \
  KERNEL(void head_sddmm(const HeadPattern& a, const View& u, const View& v, const View& out))    \
  /* The softmax of each row and head. With `dy`, `in` is that softmax and `out` its gradient, */ \
  /* which is zero where the `dy` of a whole row and head is. */                                  \
  KERNEL(void head_softmax(const HeadPattern& a, const View& in, const void* dy, const View& out))
