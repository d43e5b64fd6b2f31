#pragma once

// Differentiable moves of values between patterns, and to and from the strided layout.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The values of `x`, in any layout, at the positions that `pattern` stores, or at all positions if
/// it is strided. `x` may have any shape that broadcasts to the pattern's, and is never expanded.
Array values_on(const Pattern& pattern, const Tensor& x);

/// A copy of `x` in the sparse `form`. A sparse tensor keeps its entries, and a strided one stores
/// the cells that hold a nonzero or NaN.
Tensor converted(const Tensor& x, const Form& form);

}  // namespace sievegrad::detail
