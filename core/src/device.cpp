#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/device.h>

#include <charconv>

namespace sievegrad {

Device::Device(const std::string& name) {
  if (name == "cpu") return;
  type_ = name == "meta" ? DeviceType::Meta : DeviceType::Cuda;
  if (name == "cuda" || name == "meta") return;
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + prefix.size(), end, index_);
    if (parsed.ec == std::errc() && parsed.ptr == end && index_ >= 0) return;
  }
  detail::fail<DeviceError>("unknown device '{}'. Use cpu, cuda, cuda:n or meta.", name);
}

std::string to_string(Device device) {
  if (device.is_meta()) return "meta";
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index());
}

}  // namespace sievegrad
