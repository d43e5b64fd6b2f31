#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace sievegrad {

enum class DType : std::uint8_t {
  Bool,
  UInt8,
  Int8,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

inline constexpr DType boolean = DType::Bool;
inline constexpr DType uint8 = DType::UInt8;
inline constexpr DType int8 = DType::Int8;
inline constexpr DType int32 = DType::Int32;
inline constexpr DType int64 = DType::Int64;
inline constexpr DType float16 = DType::Float16;
inline constexpr DType bfloat16 = DType::BFloat16;
inline constexpr DType float32 = DType::Float32;
inline constexpr DType float64 = DType::Float64;

/// Bytes in one element.
constexpr std::int64_t element_size(DType dtype) {
  if (dtype == int64 || dtype == float64) return 8;
  if (dtype == int32 || dtype == float32) return 4;
  return dtype == float16 || dtype == bfloat16 ? 2 : 1;
}

constexpr bool is_floating_point(DType dtype) {
  return dtype == float16 || dtype == bfloat16 || dtype == float32 || dtype == float64;
}

/// The smallest dtype that holds both, by PyTorch's rules.
DType promote_types(DType a, DType b);

std::string to_string(DType dtype);

namespace detail {
constexpr DType dtype_at(const bool*) { return boolean; }
constexpr DType dtype_at(const std::uint8_t*) { return uint8; }
constexpr DType dtype_at(const std::int8_t*) { return int8; }
constexpr DType dtype_at(const std::int32_t*) { return int32; }
constexpr DType dtype_at(const std::int64_t*) { return int64; }
constexpr DType dtype_at(const float*) { return float32; }
constexpr DType dtype_at(const double*) { return float64; }
}  // namespace detail

/// The dtype whose elements are the C++ type `T`.
template <class T>
inline constexpr DType dtype_of = detail::dtype_at(static_cast<const T*>(nullptr));

}  // namespace sievegrad
#pragma GCC visibility pop
