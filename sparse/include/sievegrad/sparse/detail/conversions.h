#pragma once

// Differentiable moves of values between patterns, and to and from the strided layout.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// Checks and canonicalises the user's arrays, summing duplicates.
Tensor make_compressed(const Array& offsets, const Array& indices, const Array& values,
                       const Shape& shape, Layout layout);

/// The values that `x`, in any layout, has on `pattern`; all of them if that is strided. A strided
/// `x` may have any shape that broadcasts to the pattern's, and is never expanded.
Array values_on(const Pattern& pattern, const Tensor& x);

/// The pattern of a strided matrix's nonzeros, NaN included.
Pattern nonzero_pattern(const Array& x, Layout layout);

}  // namespace sievegrad::detail
