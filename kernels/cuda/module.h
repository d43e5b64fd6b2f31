#pragma once

// All that the library knows of the CUDA module. The module uses no symbol of the library.

#include <sievegrad/core/memory.h>
#include <sievegrad/kernels/detail/backend.h>

#include <atomic>

namespace sievegrad::detail {

/// One GPU's kernels, and what `sievegrad::cuda` offers besides.
class CudaBackend : public Backend {
 public:
  virtual MemoryStats memory_stats() = 0;
  virtual void reset_peak() = 0;
  virtual void empty_cache() = 0;
  virtual void* stream() = 0;
  virtual void set_stream(void* stream) = 0;
  /// The count of bytes that were copied to the host so far.
  virtual Int downloaded_bytes() = 0;
};

class CudaModule {
 public:
  virtual ~CudaModule() = default;
  virtual int gpu_count() const = 0;
  /// Starts the GPU on first use.
  virtual CudaBackend& gpu(int index) = 0;
};

/// The library defines this. It loads the module on first use; a DeviceError says what is missing.
CudaBackend& cuda_backend(Device device);

/// The module's only export, called once. Throws a DeviceError without a driver or a GPU.
/// `allow_tf32` is the library's switch, which the GPUs read at each product.
extern "C" [[gnu::visibility("default")]] CudaModule* sievegrad_cuda_module(
    const std::atomic<bool>& allow_tf32);

}  // namespace sievegrad::detail
