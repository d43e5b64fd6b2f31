#pragma once

#include <sievegrad/kernels/detail/families/products.h>
#include <sievegrad/kernels/detail/op_codes.h>

// Products that take the largest or smallest term in place of the sum, in float32 or float64. The
// terms of y[i, f] are a[i, j] x[j, f] over the stored j. A term *wins* if it equals its result or
// is NaN. No term is ever stored.
#define SIEVEGRAD_EXTREME_KERNELS(KERNEL)                                                        \
  /* A row without entries gives 0. `ties` is null, or gets each result's count of winners. */   \
  KERNEL(void extreme_products(ReduceOp op, const SparseMatrix& a, const View& x, const View& y, \
                               std::int32_t* ties))                                              \
  /* Each winner has the gradient shares[i, f]. Either result may be null. No array is empty. */ \
  KERNEL(void extreme_products_backward(const SparseMatrix& a, const View& x, const View& y,     \
                                        const View& shares, void* dvalues, void* dx))
