#pragma once

// y = W patches(x) and its gradients, outside the graph. The patches exist a panel of columns at a
// time. The weight, the bias and the weight's gradient have the accumulation dtype of x.

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/kernels/detail/patches.h>

namespace sievegrad::detail::compute {

/// x is [channels, height, width, batch], and y is [outputs, patches.columns()].
struct Convolution {
  Patches patches;
  Int outputs = 0;
  Int groups = 1;
  /// CSR of [outputs, patches.rows()]. Without it, W is [groups, outputs, rows] for each group.
  Pattern matrix{};

  Shape image_shape() const {
    return {patches.channels, patches.down.size, patches.across.size, patches.batch};
  }
  Shape weight_shape() const {
    if (matrix.is_sparse()) return matrix.stored();
    return {groups, outputs / groups, patches.rows() / groups};
  }
};

/// `bias` may be undefined.
Array convolve(const Convolution& job, const Array& weight, const Array& x, const Array& bias);

struct ConvolutionGradients {
  Array weight;  ///< It is undefined if x is.
  Array x;       ///< It is undefined if the weight is.
};
ConvolutionGradients convolve_backward(const Convolution& job, const Array& weight, const Array& x,
                                       const Array& dy);

}  // namespace sievegrad::detail::compute
