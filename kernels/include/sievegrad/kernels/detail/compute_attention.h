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

}  // namespace sievegrad::detail::compute
