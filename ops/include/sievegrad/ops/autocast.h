#pragma once

// Mixed precision for the calling thread.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Options of `autocast`.
struct AutocastOptions {
  /// bfloat16 or float16.
  DType dtype = bfloat16;
  /// False turns an outer autocast off.
  bool enabled = true;
};

/// While it lives, this thread computes products, convolutions and attention on that kind of device
/// in a half type, in every layout, and losses and solves in float32. It converts copies of their
/// inputs, so parameters and their gradients keep their dtype. float64 is left alone.
/// On the CPU, bfloat16 saves time only where the processor has AVX512-BF16, whose products treat
/// subnormal numbers as zero.
class autocast {
 public:
  explicit autocast(Device device, const AutocastOptions& options = {});
  autocast(const autocast&) = delete;
  autocast& operator=(const autocast&) = delete;
  ~autocast();

 private:
  DeviceType device_type_;
  std::optional<DType> outer_;
};

/// Whether this thread is inside an enabled `autocast` for that kind of device.
bool is_autocast_enabled(Device device = {});

}  // namespace sievegrad
#pragma GCC visibility pop
