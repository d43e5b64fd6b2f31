#pragma once

#include <sievegrad/core/detail/plan_cache.h>
#include <sievegrad/core/detail/view.h>

namespace sievegrad::detail {

/// A Structure as kernels see it. A backend keeps whatever it derives from it in `plans`.
struct CompressedRows {
  Int rows = 0;
  Int columns = 0;
  Int stored = 0;
  DType index_dtype = int32;  ///< Of both arrays: int32 or int64.
  const void* offsets = nullptr;
  const void* indices = nullptr;
  const PlanCache* plans = nullptr;
};

/// The matrix A that holds the contiguous `values` on `pattern`, or its transpose.
struct SparseMatrix {
  CompressedRows pattern;
  const void* values = nullptr;
  bool transposed = false;
};

}  // namespace sievegrad::detail

// Matrix products, in floating dtypes. Dense operands have any strides, and the dense outputs of
// sparse products are row- or column-major. Unstored entries are never multiplied, so they stay
// zero beside NaN.
#define SIEVEGRAD_PRODUCT_KERNELS(KERNEL)                                                          \
  /* [batch, m, k] x [batch, k, n] to [batch, m, n]. k may be 0. */                                \
  KERNEL(void gemm(const View& a, const View& b, const View& out))                                 \
  /* y = A x + bias. `bias` is null, or has one value for each row of y. */                        \
  KERNEL(void spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y))         \
  /* out[k] = dot(u[i, :], v[j, :]) for the k-th stored entry (i, j). The width may be 0. */       \
  KERNEL(void sddmm(const CompressedRows& pattern, const View& u, const View& v, const View& out)) \
  /* Both gradients of y = A x: dvalues = dy x^T on the pattern, and dx = A^T dy. */               \
  KERNEL(void spmm_backward(const SparseMatrix& a, const View& x, const View& dy,                  \
                            const View& dvalues, const View& dx))
