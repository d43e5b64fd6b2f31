#pragma once

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The matrix product that sums only the terms whose factors are both present. An entry is present
/// if it has such a term. The operands have at least two dimensions, and at least one is masked.
/// `multiply` is the product of plain tensors.
Tensor masked_product(const Tensor& a, const Tensor& b,
                      Tensor (*multiply)(const Tensor&, const Tensor&));

}  // namespace sievegrad::detail
