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

struct AttentionResult {
  Array output;
  Array statistics;  ///< Backward recomputes the weights from these.
};
AttentionResult attention(const Attention& job);

struct AttentionGradients {
  Array q;
  Array k;
  Array v;
  Array bias;  ///< [items, entries], or undefined unless it was wanted.
};
AttentionGradients attention_backward(const Attention& job, const Array& statistics,
                                      const Array& dy, bool wants_bias);

}  // namespace sievegrad::detail::compute
