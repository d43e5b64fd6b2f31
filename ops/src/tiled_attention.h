#pragma once

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/ops/attention.h>

namespace sievegrad::detail {

/// Whether each row of an operand of attention has a present entry: [..., length, 1], where any
/// size may be 1. Undefined for a plain tensor.
Array present_steps(const Tensor& x);

/// Attention that lists no entries and holds no weights, for operands that have been checked
/// against the `scores`. Undefined if the device has no such kernels, or if the options have a bias
/// or a mask that is not causal, of blocks, or of keys alone.
Tensor attention_on_tiles(const Tensor& query, const Tensor& key, const Tensor& value,
                          const AttentionOptions& options, const Shape& scores, double scale);

}  // namespace sievegrad::detail
