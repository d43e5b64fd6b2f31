#pragma once

#include <sievegrad/kernels/detail/families/products.h>

namespace sievegrad::detail {

/// One sparse layer of several that have ReLU between them. Nothing else reads what passes between
/// two of them, so it stays *in panels*: a contiguous [panels, rows, width] that holds a matrix of
/// [rows, panels * width], in the form that the kernels multiply.
struct ChainedLayer {
  CompressedRows pattern;
  DType dtype;
  Int batch;
  Int panel_width;
};

}  // namespace sievegrad::detail

// A dense operand is in panels, or else a matrix as in products.h.
#define SIEVEGRAD_RELU_CHAIN_KERNELS(KERNEL)                                                      \
  /* y = A relu(x) + bias `with_relu` and x in panels, else A x + bias. A is not transposed. */   \
  KERNEL(void chained_spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y, \
                           bool with_relu))                                                       \
  /* Either gradient may have no data, and is then not wanted. `dx` has the form of x. */         \
  KERNEL(void chained_spmm_backward(const SparseMatrix& a, const View& x, const View& dy,         \
                                    const View& dvalues, const View& dx))
