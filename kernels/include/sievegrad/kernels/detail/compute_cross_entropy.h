#pragma once

// Cross-entropy in fused kernels, as in compute.h, for a device that supports the rule. `weight`
// may be undefined. See families/cross_entropy.h.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// The loss, and the labels and statistics that backward reads.
std::array<Array, 3> cross_entropy(const CrossEntropyRule& rule, const Array& logits,
                                   const Array& targets, const Array& weight,
                                   const RangeCheck& check);

Array cross_entropy_backward(const CrossEntropyRule& rule, const Array& logits, const Array& weight,
                             const Array& labels, const Array& statistics, const Array& dloss);

}  // namespace sievegrad::detail::compute
