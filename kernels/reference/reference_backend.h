#pragma once

#include <sievegrad/kernels/detail/backend.h>

namespace sievegrad::detail {

/// Serial loops that can be checked by eye. Floating sums are taken in double.
class ReferenceBackend : public Backend {
 public:
  SIEVEGRAD_MEMORY_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_ELEMENTWISE_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_REDUCTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_PRODUCT_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_INDEXING_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_SORTING_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TRAINING_KERNELS(SIEVEGRAD_OVERRIDE)

  void block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue, const View& y,
                  Tuning tuning) override;
  void block_sddmm(const View& u, const View& v, const BlockMatrix& out, Tuning tuning) override;

  bool two_of_four_mm(const TwoOfFourProduct& product) override;
  bool two_of_four_sddmm(const TwoOfFour& pattern, const View& u, const View& v,
                         const View& out) override;

  void unfold(const Patches& patches, const View& images, Int first, const View& panel) override;
  void fold(const Patches& patches, const View& panel, Int first, const View& images) override;
};

}  // namespace sievegrad::detail
