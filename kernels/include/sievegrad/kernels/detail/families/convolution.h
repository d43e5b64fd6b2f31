#pragma once

#include <sievegrad/kernels/detail/families/products.h>
#include <sievegrad/kernels/detail/patches.h>

namespace sievegrad::detail {

/// y = W patches(images) + bias, for a sparse W of [outputs, patches.rows()] that stores something.
struct SparseConvolution {
  Patches patches;
  SparseMatrix weight;  ///< Never transposed.
};

}  // namespace sievegrad::detail

// Images that are read have any floating dtype. All other arrays have its accumulation dtype.
// A panel holds the columns of the patches from `first` on.
#define SIEVEGRAD_PATCH_KERNELS(KERNEL)                                                         \
  KERNEL(void unfold(const Patches& patches, const View& images, Int first, const View& panel)) \
  /* Adds each element of the panel to the pixel that `unfold` would take it from. */           \
  KERNEL(void fold(const Patches& patches, const View& panel, Int first, const View& images))

#define SIEVEGRAD_SPARSE_CONVOLUTION_KERNELS(KERNEL)                                              \
  /* `bias` is null, or has one value for each output. */                                         \
  KERNEL(void sparse_convolve(const SparseConvolution& job, const View& images, const void* bias, \
                              const View& y))                                                     \
  /* Writes `dweight` if `images` has data, and adds to `dimages` if the weight has values. */    \
  /* `dy` has any strides. */                                                                     \
  KERNEL(void sparse_convolve_backward(const SparseConvolution& job, const View& images,          \
                                       const View& dy, void* dweight, void* dimages))
