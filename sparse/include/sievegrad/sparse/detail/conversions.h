#pragma once

// Differentiable moves of values between patterns, and to and from the strided layout.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The values that `x`, in any layout, has on `pattern`; all of them if that is strided. `x` may
/// have any shape that broadcasts to the pattern's, and is never expanded.
Array values_on(const Pattern& pattern, const Tensor& x);

/// A copy in the sparse `form`: of a sparse tensor's entries, or of a strided one's cells that hold
/// a nonzero or NaN.
Tensor converted(const Tensor& x, const Form& form);

}  // namespace sievegrad::detail
