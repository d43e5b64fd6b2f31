#pragma once

#include <cstdint>
#include <string_view>

namespace sievegrad::detail {

enum class UnaryOp : std::uint8_t {
#define SIEVEGRAD_UNARY(code, ...) code,
#include <sievegrad/kernels/detail/unary_functions.def>
#undef SIEVEGRAD_UNARY
};

/// What a unary function does with integers. Kernels see them only where it `Computes`.
enum class OnIntegers : std::uint8_t {
  Computes,
  Keeps,     ///< Every integer is its own result.
  Converts,  ///< They become float32.
  Refuses,
};

/// What a unary function's gradient is computed from. The names are those in its formula.
enum class GradientReads : std::uint8_t { none, x, y };

struct UnaryInfo {
  std::string_view name;
  OnIntegers on_integers;
  GradientReads reads;
};

inline constexpr UnaryInfo unary_table[]{
#define SIEVEGRAD_UNARY(code, name, integers, reads, ...) \
  {name, OnIntegers::integers, GradientReads::reads},
#include <sievegrad/kernels/detail/unary_functions.def>
#undef SIEVEGRAD_UNARY
};
inline constexpr int unary_op_count = sizeof(unary_table) / sizeof(UnaryInfo);

constexpr const UnaryInfo& info_of(UnaryOp op) { return unary_table[static_cast<int>(op)]; }

/// A unary function with its parameters, whose meaning its row in unary_functions.def gives.
struct UnaryFunction {
  constexpr UnaryFunction(UnaryOp code, double first = 0, double second = 0)
      : op(code), p(first), q(second) {}

  UnaryOp op;
  double p;
  double q;
};

/// Div and those from Atan2 on take floating dtypes only, and those on bits only the others. On
/// bool, Minimum is "and" and Maximum is "or".
enum class BinaryOp : std::uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Pow,
  Maximum,
  Minimum,
  FloorDivide,
  Remainder,
  TruncDivide,
  Fmod,
  BitwiseAnd,
  BitwiseOr,
  BitwiseXor,
  ShiftLeft,
  ShiftRight,
  Atan2,
  Hypot,
  LogAddExp,
  XLogY,
};
inline constexpr int binary_op_count = static_cast<int>(BinaryOp::XLogY) + 1;

constexpr bool divides(BinaryOp op) {
  return op == BinaryOp::Div || (op >= BinaryOp::FloorDivide && op <= BinaryOp::Fmod);
}
constexpr bool works_on_bits(BinaryOp op) {
  return op >= BinaryOp::BitwiseAnd && op <= BinaryOp::ShiftRight;
}
constexpr bool needs_floating(BinaryOp op) { return op == BinaryOp::Div || op >= BinaryOp::Atan2; }

enum class CompareOp : std::uint8_t { Equal, NotEqual, Less, LessEqual };
inline constexpr int compare_op_count = static_cast<int>(CompareOp::LessEqual) + 1;

enum class ReduceOp : std::uint8_t { Sum, Prod, Max, Min };

enum class Distribution : std::uint8_t {
  Uniform,  ///< On [0, 1), in float32 or float64.
  Normal,   ///< Standard, in float32 or float64.
  Bits,     ///< On [0, 2^63), in int64.
};

}  // namespace sievegrad::detail
