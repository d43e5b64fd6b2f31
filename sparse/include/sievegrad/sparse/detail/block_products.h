#pragma once

// When and how a product keeps the blocks of BSR and BSC whole.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// Whether the pattern's device has block kernels for it. If not, `matrix_plan` expands it.
bool runs_on_blocks(const Pattern& pattern, DType dtype);

/// The matrix of `matrix_plan`, still in blocks, with its values.
Tensor block_matrix(const Tensor& a, const Shape& other_batch, bool swapped);

}  // namespace sievegrad::detail
