#pragma once

// A Device in DLPack's numbering of device types.

#include <sievegrad/core/device.h>

#include <optional>

namespace sievegrad::detail {

inline constexpr std::int32_t dlpack_cpu = 1;
inline constexpr std::int32_t dlpack_cuda = 2;
inline constexpr std::int32_t dlpack_pinned_host = 3;

/// The device must have memory.
constexpr std::int32_t dlpack_type_of(Device device) {
  return device.is_cuda() ? dlpack_cuda : dlpack_cpu;
}

/// Gives nothing for a type that no backend serves.
constexpr std::optional<Device> device_from_dlpack(std::int32_t type, int index) {
  if (type == dlpack_cuda) return Device(DeviceType::Cuda, index);
  if (type == dlpack_cpu || type == dlpack_pinned_host) return cpu;
  return std::nullopt;
}

}  // namespace sievegrad::detail
