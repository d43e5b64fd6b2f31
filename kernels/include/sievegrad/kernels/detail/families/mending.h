#pragma once

#include <sievegrad/kernels/detail/families/products.h>

// A product may put zeros in place of absent entries. Those change a sum only by making it NaN,
// beside a number that is not finite, so these kernels sum each NaN of a result again without them.
// A device that `is_asynchronous` has them, since the host would have to wait to see the NaN.
// Matrices have any strides, and a mask is bool, with its matrix's shape.
#define SIEVEGRAD_MENDING_KERNELS(KERNEL)                                                       \
  /* For y = A x. */                                                                            \
  KERNEL(void mend_spmm(const SparseMatrix& a, const View& x, const View& mask, const View& y)) \
  /* For out = u v^T, where v is masked. If it is `sampled`, `out` holds its values. */         \
  KERNEL(void mend_dots(const SparseMatrix* sampled, const View& u, const View& v,              \
                        const View& mask, const View& out))
