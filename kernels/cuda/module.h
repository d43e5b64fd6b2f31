#pragma once

// All that the library knows of the CUDA module. The module uses no symbol of the library.

#include <sievegrad/core/memory.h>
#include <sievegrad/kernels/detail/backend.h>

#include <atomic>

namespace sievegrad::detail {

/// One card's kernels, and what `sievegrad::cuda` offers besides.
class CudaCard : public Backend {
 public:
  virtual MemoryStats memory_stats() = 0;
  virtual void reset_peak() = 0;
  virtual void empty_cache() = 0;
  virtual void* stream() = 0;
  virtual void set_stream(void* stream) = 0;
  /// Everything copied to the host so far.
  virtual Int downloaded_bytes() = 0;
};

class CudaModule {
 public:
  virtual ~CudaModule() = default;
  virtual int card_count() const = 0;
  /// Starts the card on first use.
  virtual CudaCard& card(int index) = 0;
};

/// In the library: loads the module on first use. A DeviceError says what is missing.
CudaCard& cuda_card(Device device);

/// The module's only export, called once. Throws a DeviceError without a driver or a card.
/// `allow_tf32` is the library's switch, which the cards read at each product.
extern "C" [[gnu::visibility("default")]] CudaModule* sievegrad_cuda_module(
    const std::atomic<bool>& allow_tf32);

}  // namespace sievegrad::detail
