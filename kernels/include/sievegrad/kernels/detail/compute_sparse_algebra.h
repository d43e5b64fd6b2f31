#pragma once

// Sparse x sparse products and triangular solves, as in compute.h. The kernels' header,
// families/sparse_algebra.h, says what the operands must satisfy.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

struct ProductRows {
  Array offsets;
  Array indices;
};
/// The canonical rows of the pattern of a b. They are counted first, and refused if too many.
ProductRows spgemm_pattern(const Structure& a, const Structure& b);

/// The values of a b on its pattern `c`, or of the gradient of one factor.
Array spgemm_values(Factor wanted, const Structure& a, const Structure& b, const Structure& c,
                    const Array& first, const Array& second);

/// A^-1 b in float64, for the matrix A of `values` on a CSR or CSC `matrix`.
Array solve_triangular(const Pattern& matrix, const Array& values, bool upper, const Array& b);

}  // namespace sievegrad::detail::compute
