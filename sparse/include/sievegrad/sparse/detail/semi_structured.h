#pragma once

// Conversions to the 2:4 layout, and its products. Callers have checked shapes and dtypes.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// True where a strided matrix is not zero, or where a sparse one stores an entry.
Array occupied(const Tensor& x);

/// The dtype of a product with values of `dtype` that is neither scaled nor shifted.
constexpr DType product_dtype(DType dtype) { return dtype == int8 ? int32 : dtype; }

/// What a 2:4 product does to its sums before it stores them. Each array is undefined, or has a
/// value for each row in the result's dtype, which for int8 factors is int32 or float32.
struct RowFinish {
  Array alpha{};
  Array bias{};
  /// Unset: as the strided factor is.
  std::optional<bool> column_major{};
};

namespace prim {

/// alpha (A x) + bias, where A is `values` on the 2:4 `pattern`, and `x` is a matrix.
Array two_of_four_mm(const Pattern& pattern, const Array& values, const Array& x,
                     const RowFinish& finish = {});

/// The entries of u v^T on the 2:4 `pattern`.
Array two_of_four_sddmm(const Pattern& pattern, const Array& u, const Array& v);

}  // namespace prim
}  // namespace sievegrad::detail
