#pragma once

#include <sievegrad/kernels/detail/families/products.h>
#include <sievegrad/kernels/detail/tunable.h>

namespace sievegrad::detail {

/// What decides whether a backend supports the block products.
struct BlockFormat {
  Int height;
  Int width;
  DType dtype;
};

/// The matrix A that holds dense blocks on `pattern`, or on its transpose. `pattern` counts blocks.
struct BlockMatrix {
  CompressedRows pattern;
  /// [stored, height, width], as they lie in A. They follow one another without gaps, and are all
  /// row-major or all column-major.
  View blocks;
  bool transposed = false;

  Int block_rows() const { return transposed ? pattern.columns : pattern.rows; }
  Int block_columns() const { return transposed ? pattern.rows : pattern.columns; }
  Int height() const { return blocks.shape[1]; }
  Int width() const { return blocks.shape[2]; }
};

/// Describes a product to the tuner. `dense` is x for Spmm, and v for Sddmm.
inline BlockProblem problem_of(BlockKernel kernel, const BlockMatrix& a, const View& dense) {
  return {.kernel = kernel,
          .dtype = dense.dtype,
          .rows = a.block_rows() * a.height(),
          .columns = a.block_columns() * a.width(),
          .block_height = a.height(),
          .block_width = a.width(),
          .stored = a.pattern.stored,
          .width = dense.shape[1],
          .transposed = a.transposed,
          .column_major = is_column_major(dense)};
}

/// A CSR matrix or its transpose, with its entries as blocks of one.
inline BlockMatrix as_blocks(const SparseMatrix& a, DType dtype) {
  return {a.pattern,
          {const_cast<void*>(a.values), dtype, {a.pattern.stored, 1, 1}, {1, 1, 1}},
          a.transposed};
}

/// Turns a product into alpha x product + beta x addend, before it is rounded to its dtype.
struct Epilogue {
  double alpha = 1;
  double beta = 1;
  /// The result's shape and dtype, with any strides: a bias repeats along each row. Null for none.
  View addend{};
};

}  // namespace sievegrad::detail

// Block products, in floating dtypes. Dense matrices have any strides, outputs included. Unstored
// blocks are never multiplied. A backend supports the sizes of block on which these kernels beat
// `spmm` and `sddmm`, though they must be right for every size.
#define SIEVEGRAD_BLOCK_KERNELS(KERNEL)                                                        \
  /* y = the epilogue of A x. */                                                               \
  KERNEL(void block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue,        \
                         const View& y, Tuning tuning))                                        \
  /* Writes the blocks of u v^T into `out`, whose blocks are row-major. The width may be 0. */ \
  KERNEL(void block_sddmm(const View& u, const View& v, const BlockMatrix& out, Tuning tuning))

// The same two products by way of dense ones, for which a slab of the matrix at a time is expanded
// into scratch memory. Blocks may be single entries. A device that `has_routes` has these, and
// takes the problems whose parameter "expand" can be 1. No operand is empty.
#define SIEVEGRAD_EXPANDING_KERNELS(KERNEL)                                                \
  KERNEL(void expanded_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue, \
                            const View& y))                                                \
  KERNEL(void expanded_sddmm(const View& u, const View& v, const BlockMatrix& out))
