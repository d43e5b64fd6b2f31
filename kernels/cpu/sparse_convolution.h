#pragma once

#include <sievegrad/kernels/detail/convolution.h>

namespace sievegrad::detail::tuned {

// For a weight that stores something. Arrays are contiguous, but for `dy`.

void sparse_convolve(const compute::Convolution& job, const Array& weight, const Array& x,
                     const Array& bias, const Array& y);
/// The gradients that are defined start as zeros.
void sparse_convolve_backward(const compute::Convolution& job, const Array& weight, const Array& x,
                              const Array& dy, const compute::ConvolutionGradients& grads);

}  // namespace sievegrad::detail::tuned
