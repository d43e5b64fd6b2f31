#pragma once

// Conversions to the 2:4 layout, and its products. Callers have checked shapes and dtypes.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {

/// True where a strided matrix is not zero, or where a sparse one stores an entry.
Array occupied(const Tensor& x);

/// scale y + shift in the dtype of `y`. Each vector has a value for each row, or is undefined.
Array scale_and_shift_rows(Array y, const Array& scale, const Array& shift);

// These compute `prim::spmm` and `prim::sddmm` for a 2:4 pattern, outside the graph. Where the
// device has no kernel for the operands, they read the pattern as CSR.
Array two_of_four_spmm(const Pattern& pattern, const Array& values, const Array& x,
                       const Array& bias, const SpmmEpilogue& epilogue);
Array two_of_four_sddmm(const Pattern& pattern, const Array& u, const Array& v);

}  // namespace sievegrad::detail
