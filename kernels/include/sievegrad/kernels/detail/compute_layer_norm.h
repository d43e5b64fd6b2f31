#pragma once

// Layer norm of each row of a matrix that is not empty, as in compute.h. The weight and the bias
// are vectors in x's dtype or its accumulation dtype, or are undefined.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// y, and each row's mean and variance as [rows, 2].
std::array<Array, 2> layer_norm(const LayerNormProblem& norm, const Array& x, const Array& weight,
                                const Array& bias);

/// The gradients of x, the weight and the bias. The last two are computed if they have a dtype.
std::array<Array, 3> layer_norm_backward(const LayerNormProblem& norm, const Array& x,
                                         const Array& weight, const Array& statistics,
                                         const Array& dy, std::optional<DType> dweight_dtype,
                                         std::optional<DType> dbias_dtype);

}  // namespace sievegrad::detail::compute
