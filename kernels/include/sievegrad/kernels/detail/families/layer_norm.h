#pragma once

#include <sievegrad/core/detail/view.h>

namespace sievegrad::detail {

/// y = (x - mean) / sqrt(variance + eps) * weight + bias, with each row's own mean and variance.
struct LayerNormProblem {
  double eps;
  /// Whether the weight and the bias have a value for each column. If not, they have one for each
  /// row, which gives batch norm where a row is a channel.
  bool by_column;
};

}  // namespace sievegrad::detail

// `statistics` is [rows, 2], and holds each row's mean and variance. It has the accumulation dtype,
// as do the weight, the bias and their gradients.
#define SIEVEGRAD_LAYER_NORM_KERNELS(KERNEL)                                                       \
  KERNEL(void layer_norm(const LayerNormProblem& norm, const View& x, const void* weight,          \
                         const void* bias, void* statistics, const View& y))                       \
  /* `dparameters` is [2, count], and gets the gradients of the weight and of the bias. */         \
  KERNEL(void layer_norm_backward(const LayerNormProblem& norm, const View& x, const void* weight, \
                                  const void* statistics, const View& dy, const View& dx,          \
                                  const View& dparameters))
