#pragma once

// The devices on which tensors live.

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The kinds of device.
enum class DeviceType : std::uint8_t { Cpu, Cuda, Meta };

/// Where a tensor's memory lives: "cpu", "cuda" (the first GPU) or "cuda:n". A tensor on "meta"
/// has a type and no memory.
class Device {
 public:
  /// The default is the CPU. A name is "cpu", "cuda", "cuda:n" or "meta".
  constexpr Device() = default;
  constexpr explicit Device(DeviceType type, int index = 0) : type_(type), index_(index) {}
  Device(const std::string& name);
  Device(const char* name) : Device(std::string(name)) {}

  /// The kind of device, and its number among the GPUs.
  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == DeviceType::Cpu; }
  constexpr bool is_cuda() const { return type_ == DeviceType::Cuda; }
  constexpr bool is_meta() const { return type_ == DeviceType::Meta; }
  bool operator==(const Device&) const = default;

 private:
  DeviceType type_ = DeviceType::Cpu;
  int index_ = 0;
};

/// The CPU.
inline constexpr Device cpu{};

/// The device's name, which the constructor accepts.
std::string to_string(Device device);

}  // namespace sievegrad
#pragma GCC visibility pop
