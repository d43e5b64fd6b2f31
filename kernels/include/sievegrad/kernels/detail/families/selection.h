#pragma once

#include <sievegrad/core/detail/view.h>

namespace sievegrad::detail {

/// The largest elements of each row of a product that has this many columns.
struct ProductTopK {
  Int columns;
};

}  // namespace sievegrad::detail

// Each row of the int64 [rows, k] `out` gets the ascending positions of the k best scores of a row.
// NaN is above every number, the two zeros are equal, and ties go to the earlier position.
#define SIEVEGRAD_SELECTION_KERNELS(KERNEL)                \
  /* `scores` is a float32, float64 or int64 [rows, n]. */ \
  KERNEL(void top_k(const View& scores, bool largest, const View& out))

#define SIEVEGRAD_PRODUCT_SELECTION_KERNELS(KERNEL)                                              \
  /* The scores are x w^T + bias, and are never held whole. The factors have any strides, and */ \
  /* at least one column. `bias` is null, or has the accumulation dtype. */                      \
  KERNEL(void product_top_k(const View& x, const View& w, const void* bias, const View& out))
