#pragma once

#include <bit>

#include "elements.cuh"

namespace sievegrad::detail::gpu {

/// A RangeCheck within a kernel.
struct DeviceCheck {
  DeviceCheck(Gpu& gpu, const RangeCheck& check)
      : record(gpu.check_record()),
        size(check.size),
        low(check.low),
        high(check.high),
        bytes(std::bit_cast<CheckBytes>(check)) {}

  template <class C>
  __device__ bool passes(C value) const {
    if constexpr (std::is_integral_v<C>) {
      return value >= 0 && value < size;
    } else {
      return value >= C(low) && value <= C(high);
    }
  }

  /// For the thread of an element that `fails`. Only that of the first one writes the record, which
  /// each finds out by looking back as far as the failure before its own.
  template <class C, class Fails>
  __device__ void report(Int position, C value, const Fails& fails) const {
    for (Int before = position - 1; before >= 0; --before) {
      if (fails(before)) return;
    }
    if (record->has_failed) return;
    *record = {true, bytes, position, std::is_integral_v<C> ? Int(value) : 0, double(value)};
  }

  CheckRecord* record;
  Int size;
  double low, high;
  CheckBytes bytes;
};

/// `launch` of a kernel that holds a DeviceCheck.
template <class... Parameters, class... Arguments>
void launch_checking(Gpu& gpu, void (*kernel)(Parameters...), const Grid& grid,
                     const Arguments&... arguments) {
  const Gpu::StreamLock lock(gpu);
  launch(lock, kernel, grid, arguments...);
  gpu.note_open_check(lock);
}

}  // namespace sievegrad::detail::gpu
