#pragma once

// The types of a tensor's elements.

#include <cstdint>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The type of a tensor's elements.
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

/// The dtypes under their Python names. `bool` is a keyword, so that one is `boolean`.
inline constexpr DType boolean = DType::Bool;
inline constexpr DType uint8 = DType::UInt8;
inline constexpr DType int8 = DType::Int8;
inline constexpr DType int32 = DType::Int32;
inline constexpr DType int64 = DType::Int64;
inline constexpr DType float16 = DType::Float16;
inline constexpr DType bfloat16 = DType::BFloat16;
inline constexpr DType float32 = DType::Float32;
inline constexpr DType float64 = DType::Float64;

namespace detail {

enum class DTypeKind : std::uint8_t { Bool, Unsigned, Signed, Floating };

/// A row of the table of dtypes. Code that needs one of these facts reads it here.
struct DTypeInfo {
  DType dtype;
  std::string_view name;
  std::int64_t size;  ///< In bytes.
  DTypeKind kind;
  DType accumulator;  ///< The dtype in which sums of such elements are formed.
  int digits;         ///< The bits of the significand, or of an integer without its sign.
  int max_exponent;   ///< Finite floating numbers lie below 2 to this power.
  char numpy_kind;    ///< The letter in NumPy's `descr`. NumPy lacks bfloat16, so 'h' is our own.
  std::uint8_t dlpack_code;
  std::string_view mlir_name;
  std::string_view short_name;  ///< Listings print it, and safetensors stores it in capitals.
};

/// In the order of `DType`. It lies in host memory, so GPU kernels cannot read it.
inline constexpr DTypeInfo dtype_table[]{
    // clang-format off
    {boolean,  "bool",     1, DTypeKind::Bool,     int64,    1,    0, 'b', 6, "i1",   "bool"},
    {uint8,    "uint8",    1, DTypeKind::Unsigned, int64,    8,    0, 'u', 1, "ui8",  "u8"},
    {int8,     "int8",     1, DTypeKind::Signed,   int64,    7,    0, 'i', 0, "i8",   "i8"},
    {int32,    "int32",    4, DTypeKind::Signed,   int64,   31,    0, 'i', 0, "i32",  "i32"},
    {int64,    "int64",    8, DTypeKind::Signed,   int64,   63,    0, 'i', 0, "i64",  "i64"},
    {float16,  "float16",  2, DTypeKind::Floating, float32, 11,   16, 'f', 2, "f16",  "f16"},
    {bfloat16, "bfloat16", 2, DTypeKind::Floating, float32,  8,  128, 'h', 4, "bf16", "bf16"},
    {float32,  "float32",  4, DTypeKind::Floating, float32, 24,  128, 'f', 2, "f32",  "f32"},
    {float64,  "float64",  8, DTypeKind::Floating, float64, 53, 1024, 'f', 2, "f64",  "f64"},
    // clang-format on
};

constexpr const DTypeInfo& info_of(DType dtype) { return dtype_table[static_cast<int>(dtype)]; }

}  // namespace detail

/// Bytes in one element.
constexpr std::int64_t element_size(DType dtype) { return detail::info_of(dtype).size; }

/// Whether the elements are real floating-point numbers.
constexpr bool is_floating_point(DType dtype) {
  return detail::info_of(dtype).kind == detail::DTypeKind::Floating;
}

/// Whether tensors of this dtype can have gradients.
constexpr bool is_differentiable(DType dtype) { return is_floating_point(dtype); }

/// The smallest dtype that holds both, by PyTorch's rules. There is no int16, so uint8 with int8
/// gives int32.
DType promote_types(DType a, DType b);

/// The dtype's name, such as "float32".
std::string to_string(DType dtype);

namespace detail {

/// The dtype in which elements are computed: float32 for the half types, else their own.
constexpr DType accumulation_dtype(DType dtype) {
  return is_floating_point(dtype) ? info_of(dtype).accumulator : dtype;
}

constexpr bool is_half(DType dtype) { return accumulation_dtype(dtype) != dtype; }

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
