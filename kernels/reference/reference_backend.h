#pragma once

#include <sievegrad/kernels/detail/backend.h>

namespace sievegrad::detail {

/// Serial loops that can be checked by eye, for every kernel. Floating sums are taken in double.
/// It leaves `supports` false for the families that only a GPU has, so the CPU inherits that.
class ReferenceBackend : public Backend {
 public:
  DeviceProperties properties() const override {
    return {.has_host_memory = true, .elements_worth_a_call = 256, .panel_elements = 1 << 18};
  }

  bool supports(const BlockFormat& /*problem*/) override { return true; }
  bool supports(const TwoOfFourProblem& /*problem*/) override { return true; }
  bool supports(const SparseConvolution& /*problem*/) override { return true; }
  bool supports(const ChainedLayer& /*problem*/) override { return true; }
  bool supports(const RunningSums& /*problem*/) override { return true; }
  bool supports(const ProductTopK& /*problem*/) override { return true; }
  Int panel_width(DType /*dtype*/) override { return 8; }

  SIEVEGRAD_ALL_REQUIRED_KERNELS(SIEVEGRAD_OVERRIDE)
  SIEVEGRAD_ALL_OPTIONAL_KERNELS(SIEVEGRAD_OVERRIDE)

 private:
  bool has_open_checks_ = false;
  std::optional<FailedCheck> failed_check_;
};

}  // namespace sievegrad::detail
