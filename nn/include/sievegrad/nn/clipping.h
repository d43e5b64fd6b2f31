#pragma once

// Clipping of gradients in any layout, in place. Parameters without a gradient are skipped.

#include <sievegrad/ops/autograd.h>

#pragma GCC visibility push(default)
namespace sievegrad::nn::utils {

/// Options of `clip_grad_norm_`.
struct ClipOptions {
  /// Above 0, or infinity.
  double norm_type = 2;
  bool error_if_nonfinite = false;
};

/// Multiplies every gradient by min(1, max_norm / (norm + 1e-6)), and returns that norm of them
/// all.
Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, const ClipOptions& options = {});

/// Clamps every stored entry of the gradients to [-clip_value, clip_value].
void clip_grad_value_(const Tensors& parameters, double clip_value);

}  // namespace sievegrad::nn::utils
#pragma GCC visibility pop
