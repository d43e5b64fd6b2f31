#pragma once

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/nn/init.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/sparse.h>

namespace sievegrad::detail {

/// To be initialised: strided without a sparsity, else CSR if it is a matrix, else COO.
inline Tensor new_weight(const Shape& shape, std::optional<double> sparsity, DType dtype,
                         Device device) {
  if (!sparsity) return empty(shape, {dtype, device});
  check_fraction("the sparsity", *sparsity);
  return sparse::random(shape, 1 - *sparsity,
                        {shape.size() == 2 ? sparse_csr : sparse_coo, dtype, device});
}

/// Uniform within 1 / sqrt(fan-in), which is PyTorch's choice.
inline Tensor with_default_values(const Tensor& weight) {
  return nn::init::kaiming_uniform_(weight, {.a = std::sqrt(5.0)});
}

inline Tensor default_bias(const Tensor& weight) {
  const std::int64_t rows = weight.size(0);
  const double fan_in = static_cast<double>(value_count(weight)) / std::max<std::int64_t>(rows, 1);
  const double bound = 1 / std::sqrt(std::max(fan_in, 1.0));
  return nn::init::uniform_(empty(rows, {weight.dtype(), weight.device()}), -bound, bound);
}

}  // namespace sievegrad::detail
