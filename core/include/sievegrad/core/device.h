#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace sievegrad {

enum class DeviceType : std::uint8_t { Cpu, Cuda };

/// Where a tensor's memory lives: "cpu", "cuda" (the first card) or "cuda:n".
class Device {
 public:
  constexpr Device() = default;
  constexpr explicit Device(DeviceType type, int index = 0) : type_(type), index_(index) {}
  Device(const std::string& name);
  Device(const char* name) : Device(std::string(name)) {}

  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == DeviceType::Cpu; }
  bool operator==(const Device&) const = default;

 private:
  DeviceType type_ = DeviceType::Cpu;
  int index_ = 0;
};

inline constexpr Device cpu{};

std::string to_string(Device device);

}  // namespace sievegrad
#pragma GCC visibility pop
