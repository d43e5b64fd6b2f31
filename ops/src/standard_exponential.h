#pragma once

#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/elementwise.h>

namespace sievegrad::detail {

/// Exponential numbers of mean 1, which are finite and above 0, in a dtype that is no half.
inline Tensor standard_exponential(const Shape& shape, DType dtype, Device device) {
  const DType wide = accumulation_dtype(dtype);
  return -log(clamp(rand(shape, {wide, device}), wide == float32 ? 0x1p-25 : 0x1p-54));
}

}  // namespace sievegrad::detail
