#pragma once

// Attention over the entries of a pattern, as in compute.h.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// AttentionRows, with Arrays. The pattern is a CSR matrix.
struct Attention {
  Pattern pattern;
  Array q;
  Array k;
  Array v;
  Array bias;  ///< Undefined, or one value for each entry in the accumulation dtype.
  double scale = 1;
  Array kept{};  ///< For dropout: contiguous [items, entries] bools, or undefined.
  double kept_scale = 1;
};

/// y, and the statistics of the rows, from which backward recomputes the weights.
std::array<Array, 2> attention(const Attention& job);

/// The gradients of q, k, v and the bias. The last is [items, entries], or undefined if unwanted.
std::array<Array, 4> attention_backward(const Attention& job, const Array& statistics,
                                        const Array& dy, bool wants_bias);

/// PackedSequences, with contiguous int64 offsets.
struct SequenceOffsets {
  Array offsets{};
  Int longest = 0;
};

/// The operands of AttentionTiles, for a device that supports their format.
struct TiledAttention {
  Array q, k, v;
  double scale = 1;
  bool is_causal = false;
  Pattern blocks{};  ///< Strided if there is no such mask.
  Array flags{};
  Dropout dropout{};
  Array key_flags{};  ///< Contiguous.
  SequenceOffsets queries{}, keys{};
};

/// y, whose dimensions lie in memory as those of q do, and the statistics and the key of backward.
std::array<Array, 3> tiled_attention(const TiledAttention& job);
/// The gradients of q, k and v, each with the heads of q. `y` may be undefined.
std::array<Array, 3> tiled_attention_backward(const TiledAttention& job, const Array& statistics,
                                              const Array& drawn_key, const Array& y,
                                              const Array& dy);

}  // namespace sievegrad::detail::compute
