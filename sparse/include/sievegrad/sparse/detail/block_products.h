#pragma once

// Products that keep the blocks of BSR and BSC whole. Callers have checked shapes and dtypes.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute_blocks.h>

namespace sievegrad::detail {

/// Whether the pattern's device has block kernels for it. If not, `matrix_plan` expands it.
bool runs_on_blocks(const Pattern& pattern, DType dtype);

/// The matrix of `matrix_plan`, still in blocks, with its values.
Tensor block_matrix(const Tensor& a, const Shape& other_batch, bool swapped);

namespace prim {

/// alpha A x + beta addend, where A is `blocks` on `pattern`. `addend` broadcasts, or is undefined.
Array block_spmm(const Pattern& pattern, const Array& blocks, const Array& x,
                 const Array& addend = {}, compute::Scales scales = {});

/// The blocks of u v^T on `pattern`.
Array block_sddmm(const Pattern& pattern, const Array& u, const Array& v);

}  // namespace prim
}  // namespace sievegrad::detail
