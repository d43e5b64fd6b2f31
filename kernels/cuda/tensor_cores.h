#pragma once

// The products that the check of the tensor cores runs. They do not ask for its verdict.

#include "gpu.h"

namespace sievegrad::detail::gpu {

/// `block_spmm`. `y` may be float32 beside half operands.
void multiply_blocks(Gpu& gpu, bool on_tensor_cores, const BlockMatrix& a, const View& x,
                     const Epilogue& epilogue, const View& y, Tuning tuning);

/// `two_of_four_spmm` through `mma.sp`, likewise. The matrix is not transposed, and is 1:2 in
/// float32.
void multiply_on_sparse_cores(Gpu& gpu, const TwoOfFourProduct& product);

}  // namespace sievegrad::detail::gpu
