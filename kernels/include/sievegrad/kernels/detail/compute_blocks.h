#pragma once

// The block products, as in compute.h. A pattern is a BSR or BSC matrix whose blocks the backend
// supports. An empty `tuning` is looked up in the tuning table.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// y = alpha A x + beta addend, for the matrix A of `blocks` on `pattern`. `addend` broadcasts to
/// `y`, or is undefined. With a beta of 0 it is not read. `y` overlaps no operand.
void block_spmm_into(const Pattern& pattern, const Array& blocks, const Array& x,
                     const Array& addend, Epilogue epilogue, const Array& y, Tuning tuning = {});

/// The blocks of u v^T on `pattern`.
Array block_sddmm(const Pattern& pattern, const Array& u, const Array& v, Tuning tuning = {});

/// `problem_of`, for a pattern that has no blocks yet.
BlockProblem block_problem(BlockKernel kernel, const Pattern& pattern, const Array& dense);

/// Whether [stored, height, width] blocks lie without gaps, each by columns and not by rows.
inline bool has_column_major_blocks(const Array& blocks) {
  return !blocks.is_contiguous() && blocks.transposed().is_contiguous();
}

}  // namespace sievegrad::detail::compute
