#pragma once

#include <sievegrad/ops/autograd.h>

#include <algorithm>

namespace sievegrad::detail {

inline bool is_among(const Tensors& tensors, const Tensor& x) {
  return std::ranges::any_of(tensors, [&](const Tensor& other) { return other.is_same(x); });
}

}  // namespace sievegrad::detail
