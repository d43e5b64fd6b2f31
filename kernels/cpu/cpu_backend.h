#pragma once

#include "../reference/reference_backend.h"

namespace sievegrad::detail::tuned {

/// Blocks and threads around the loops in simd/. What is not listed is the reference's.
class CpuBackend final : public ReferenceBackend {
 public:
  SIEVEGRAD_ELEMENTWISE_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_REDUCTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_PRODUCT_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TRAINING_KERNELS(SIEVEGRAD_OVERRIDE)

  bool prefers_blocks(Int height, Int width, DType dtype) override;
  void block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue, const View& y,
                  Tuning tuning) override;
  void block_sddmm(const View& u, const View& v, const BlockMatrix& out, Tuning tuning) override;
  std::vector<KernelParameter> parameters(const BlockProblem& problem) override;
  std::string hardware() override;

  bool two_of_four_mm(const TwoOfFourProduct& product) override;
  bool two_of_four_sddmm(const TwoOfFour& pattern, const View& u, const View& v,
                         const View& out) override;

  void unfold(const Patches& patches, const View& images, Int first, const View& panel) override;
  void fold(const Patches& patches, const View& panel, Int first, const View& images) override;
  void gather(const View& in, const View& index, const View& out) override;
  void scatter(const View& in, const View& index, const View& out) override;
  void segment_sum(const View& in, const View& offsets, const View& order,
                   const View& out) override;

  void sort(const View& keys, const View& sorted, const View& order) override;
  void lower_bound(const View& sorted, const View& needles, const View& out) override;
  void nonzero(const View& mask, const View& out) override;
  void top_k(const View& scores, const View& out) override;
};

}  // namespace sievegrad::detail::tuned
