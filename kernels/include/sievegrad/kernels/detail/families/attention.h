#pragma once

#include <sievegrad/kernels/detail/families/products.h>

namespace sievegrad::detail {

/// y = dropout(softmax(scale q k^T + bias)) v over the entries of `pattern`, for each item. A row
/// without entries gives zeros. The bias, its gradient and the statistics have the accumulation
/// dtype. There is at least one item, but any array may be empty.
struct AttentionRows {
  CompressedRows pattern;
  View q, k, v;                ///< [items, rows or columns, width]
  const void* bias = nullptr;  ///< Null, or one value for each entry.
  double scale = 1;
  const bool* kept = nullptr;  ///< Null, or [items, entries]: the weights that dropout keeps.
  double kept_scale = 1;
  /// [items, rows, 2]: the largest score of each row that has entries, and the reciprocal of its
  /// sum of exp(score - largest). Forward writes them, so that backward can recompute the weights.
  View statistics;
};

}  // namespace sievegrad::detail

#define SIEVEGRAD_ATTENTION_KERNELS(KERNEL)                                                \
  KERNEL(void attention(const AttentionRows& job, const View& y))                          \
  /* `dbias` is [items, entries], or null. */                                              \
  KERNEL(void attention_backward(const AttentionRows& job, const View& dy, const View& dq, \
                                 const View& dk, const View& dv, void* dbias))
