#pragma once

#include <sievegrad/kernels/detail/families/products.h>
#include <sievegrad/kernels/detail/families/training.h>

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

/// What decides whether a backend supports attention on tiles.
struct AttentionFormat {
  DType dtype;
  Int longest;  ///< The larger count of queries or keys.
  Int widest;   ///< The larger width of keys or values.
  /// The sides of the mask's blocks, or 0.
  Int block_height = 0;
  Int block_width = 0;
};

/// The same as AttentionRows without a bias, for masks that are not listed entry by entry. No array
/// is empty, but a mask's.
struct AttentionTiles {
  View q, k, v;  ///< [batch, heads, length, width], with any strides.
  double scale = 1;
  /// At most one of these two masks is set.
  bool is_causal = false;
  /// A BSR mask that all items share, if it has offsets. `flags` are its blocks.
  CompressedRows blocks{};
  View flags{};
  /// With a p above 0, its numbers lie as `math::attention_draw_block` says.
  Dropout dropout{};
  // Forward writes these two, and backward reads them.
  RandomKey* drawn_key = nullptr;
  void* statistics = nullptr;  ///< [batch, heads, queries, 2], for the backend's own use.
};

}  // namespace sievegrad::detail

#define SIEVEGRAD_ATTENTION_KERNELS(KERNEL)                                                \
  KERNEL(void attention(const AttentionRows& job, const View& y))                          \
  /* `dbias` is [items, entries], or null. */                                              \
  KERNEL(void attention_backward(const AttentionRows& job, const View& dy, const View& dq, \
                                 const View& dk, const View& dv, void* dbias))

// Results have any strides but along their last dimension, and `dy` has any.
#define SIEVEGRAD_TILED_ATTENTION_KERNELS(KERNEL)                                                 \
  KERNEL(void tiled_attention(const AttentionTiles& job, const View& y))                          \
  KERNEL(void tiled_attention_backward(const AttentionTiles& job, const View& dy, const View& dq, \
                                       const View& dk, const View& dv))
