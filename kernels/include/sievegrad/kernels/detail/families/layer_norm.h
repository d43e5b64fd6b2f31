#pragma once

#include <sievegrad/core/detail/view.h>

namespace sievegrad::detail {

/// y = (x - mean) / sqrt(variance + eps) * weight + bias, with each row's own mean and variance.
struct LayerNormProblem {
  double eps;
  /// Whether the weight and the bias have a value for each column. If not, they have one for each
  /// row, which gives batch norm where a row is a channel.
  bool by_column;
  /// If not, the mean counts as 0, which gives RMS norm.
  bool is_centred = true;
};

}  // namespace sievegrad::detail

// `statistics` is [rows, 2], and holds each row's mean and variance in the accumulation dtype. The
// weight, the bias and their gradients are vectors in that dtype or in x's, or have no data.
#define SIEVEGRAD_LAYER_NORM_KERNELS(KERNEL)                                                       \
  KERNEL(void layer_norm(const LayerNormProblem& norm, const View& x, const View& weight,          \
                         const View& bias, void* statistics, const View& y))                       \
  KERNEL(void layer_norm_backward(const LayerNormProblem& norm, const View& x, const View& weight, \
                                  const void* statistics, const View& dy, const View& dx,          \
                                  const View& dweight, const View& dbias))
