// The module's entry point.
// Three rules hold for all of its kernels, and each file gives its own design at its top. Results
// repeat bit for bit on one model of GPU, so no kernel uses floating atomics, and cuSPARSE's SpMM
// and SDDMM are not used. float16 and bfloat16 are read as they are stored, and summed in float32.
// Random numbers come from the same Philox counters as on the CPU.
// Running sums have no kernel, and are composed of elementwise kernels and gathers. The gradient of
// a lookup is a whole strided array, since listing the rows that it touched would take a wait.
// None of this has run on a GPU. Tile sizes and the choice of kernels are worked out from the
// hardware's published limits.

#include <memory>
#include <vector>

#include "gpu.h"

namespace sievegrad::detail {
namespace {

std::string version_name(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int count_gpus() {
  int driver = 0;
  gpu::check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  if (driver == 0) throw DeviceError("the NVIDIA driver is missing. Install it, or use the cpu.");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw DeviceError("the NVIDIA driver runs CUDA " + version_name(driver) +
                      ", and this build needs " + version_name(CUDART_VERSION) + ". Update it.");
  }
  if (status == cudaErrorNoDevice) {
    throw DeviceError("the driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
  }
  gpu::check(status, "counting the GPUs");
  gpu::find_driver_functions();
  return count;
}

class Module final : public CudaModule {
 public:
  explicit Module(const std::atomic<bool>& allow_tf32) : allow_tf32_(allow_tf32) {}

  int gpu_count() const override { return static_cast<int>(gpus_.size()); }

  CudaBackend& gpu(int index) override {
    const std::lock_guard lock(mutex_);
    if (!gpus_[index]) gpus_[index] = std::make_unique<gpu::Gpu>(index, allow_tf32_);
    return *gpus_[index];
  }

 private:
  const std::atomic<bool>& allow_tf32_;
  Mutex mutex_;
  std::vector<std::unique_ptr<gpu::Gpu>> gpus_{static_cast<std::size_t>(count_gpus())};
};

}  // namespace

CudaModule* sievegrad_cuda_module(const std::atomic<bool>& allow_tf32) {
  return new Module(allow_tf32);
}

}  // namespace sievegrad::detail
