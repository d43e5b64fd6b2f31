#pragma once

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// A convolution's sparse weight of [outputs, channels / groups, taps...], as the CSR matrix that
/// multiplies the patches. The matrix is block-diagonal if there are several groups.
Tensor filter_matrix(const Tensor& weight, Int groups);

}  // namespace sievegrad::detail
