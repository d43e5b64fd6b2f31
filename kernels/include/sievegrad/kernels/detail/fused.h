#pragma once

// Kernels for the CPU alone, in float32 and float64, on the rows of plain matrices. Other devices
// compose the same results from the backend's kernels, and the tests compare the two.

#include <sievegrad/core/detail/pattern.h>

namespace sievegrad::detail::fused {

/// Softmax, or its logarithm, over each row's stored values.
Array row_softmax(bool log, const Structure& rows, const Array& x);
/// Its gradient, from its result `y`.
Array row_softmax_backward(bool log, const Structure& rows, const Array& y, const Array& dy);

struct Rows {
  Array offsets;
  Array indices;
};

/// The canonical rows of the pattern of a b. They are counted first, and refused if too many.
Rows product_rows(const Structure& a, const Structure& b);

/// One of the three matrices in C = A B.
enum class Factor : std::uint8_t { Left, Right, Product };

/// The derivative of the sum of A[i, k] B[k, j] C[i, j] by the stored values of `wanted`, given
/// those of the other two in that order. For C it is A B. `c` is the pattern of a b.
Array contract(Factor wanted, const Structure& a, const Structure& b, const Structure& c,
               const Array& first, const Array& second);

}  // namespace sievegrad::detail::fused
