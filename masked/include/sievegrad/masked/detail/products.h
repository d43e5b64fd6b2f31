#pragma once

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The sum of the terms whose factors are both present, and present where there is such a term.
/// The operands have at least two dimensions, and one is masked. `multiply` takes plain ones.
Tensor masked_product(const Tensor& a, const Tensor& b,
                      Tensor (*multiply)(const Tensor&, const Tensor&));

}  // namespace sievegrad::detail
