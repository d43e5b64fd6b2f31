#pragma once

#include "../reference/reference_backend.h"

namespace sievegrad::detail::tuned {

/// Blocks and threads around the loops in simd/. What is not listed is the reference's.
class CpuBackend final : public ReferenceBackend {
 public:
  SIEVEGRAD_ELEMENTWISE_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_REDUCTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_MASKED_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_PRODUCT_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_EXTREME_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_HEAD_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_SPARSE_ALGEBRA_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_ATTENTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_PATCH_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_INDEXING_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_SELECTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_PRODUCT_SELECTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TRAINING_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_LAYER_NORM_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_BLOCK_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TWO_OF_FOUR_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_SPARSE_CONVOLUTION_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_RELU_CHAIN_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_RUNNING_SUM_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_TILED_ATTENTION_KERNELS(SIEVEGRAD_OVERRIDE)

  void sort(const View& keys, const View& sorted, const View& order) override;
  void lower_bound(const View& sorted, const View& needles, const View& out) override;
  void nonzero(const View& mask, const View& out) override;

  using ReferenceBackend::supports;
  bool supports(const BlockFormat& problem) override;
  bool supports(const TwoOfFourProblem& problem) override;
  bool supports(const SparseConvolution& problem) override;
  bool supports(const ChainedLayer& problem) override;
  bool supports(const AttentionFormat& problem) override;
  bool supports(const ProductTopK& problem) override;
  Int panel_width(DType dtype) override;
  std::vector<KernelParameter> parameters(const BlockProblem& problem) override;
  std::string hardware() override;
};

}  // namespace sievegrad::detail::tuned
