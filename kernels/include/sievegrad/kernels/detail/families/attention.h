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
  Int queries;
  Int keys;
  Int widest;  ///< The larger width of keys or values.
  bool is_masked = false;
  /// The sides of the mask's blocks, or 0.
  Int block_height = 0;
  Int block_width = 0;
};

/// Sequences of different lengths, one after another. A sequence may be empty.
struct PackedSequences {
  const Int* offsets = nullptr;  ///< Where each starts, and where the last ends.
  Int count = 0;
  Int longest = 0;  ///< No sequence is longer.
};

/// The same as AttentionRows without a bias, for masks that are not listed entry by entry. No array
/// is empty, but a mask's.
struct AttentionTiles {
  /// [batch, heads, length, width], with any strides. Consecutive heads of q may share one of k and
  /// v, whose gradients still have a head for each of q's.
  View q, k, v;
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
  /// Null, or [batch, keys]: false for the keys that no query sees.
  const bool* key_flags = nullptr;
  /// With offsets, the arrays have a batch of 1, and each of its sequences attends by itself. The
  /// only mask is then the causal one.
  PackedSequences queries{}, keys{};
  /// Forward's unrounded result, if the caller still has it. It can save backward a pass.
  View y{};

  bool is_packed() const { return queries.offsets != nullptr; }
  Int sequences() const { return is_packed() ? queries.count : q.shape[0]; }
  Int most_queries() const { return is_packed() ? queries.longest : q.shape[2]; }
  Int most_keys() const { return is_packed() ? keys.longest : k.shape[2]; }
};

/// The [heads, length, width] of one sequence, in an array of AttentionTiles on the host.
inline View sequence_in(const View& array, const PackedSequences& packed, Int sequence) {
  const bool is_packed = packed.offsets != nullptr;
  const Int start = is_packed ? packed.offsets[sequence] : 0;
  const Int length = is_packed ? packed.offsets[sequence + 1] - start : array.shape[2];
  const Int offset = is_packed ? start * array.strides[2] : sequence * array.strides[0];
  return {array.as<char>() + offset * element_size(array.dtype),
          array.dtype,
          {array.shape[1], length, array.shape[3]},
          {array.strides[1], array.strides[2], array.strides[3]}};
}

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
