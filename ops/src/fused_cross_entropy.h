#pragma once

#include <sievegrad/ops/losses.h>

namespace sievegrad::detail {

/// `cross_entropy` of checked arguments, with class numbers for targets, in its device's fused
/// kernels. Undefined if there are none, or they do not take these arguments.
Tensor fused_cross_entropy(const Tensor& input, const Tensor& target,
                           const ClassLossOptions& options);

}  // namespace sievegrad::detail
