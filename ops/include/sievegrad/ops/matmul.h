#pragma once

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The matrix product, with NumPy's rules for vectors and batches. Either operand may be a sparse
/// matrix, whose unstored entries count as zero even against NaN. The result is strided.
Tensor matmul(const Tensor& a, const Tensor& b);

/// input weight^T + bias, for `input` of [..., in], `weight` of [out, in] in any layout, and `bias`
/// of [out] or undefined.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

}  // namespace sievegrad
#pragma GCC visibility pop
