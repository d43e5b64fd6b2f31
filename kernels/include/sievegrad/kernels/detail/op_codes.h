#pragma once

#include <cstdint>

namespace sievegrad::detail {

/// Neg, Abs, Sign and Relu take integers too; the others take floating dtypes only.
enum class UnaryOp : std::uint8_t {
  Neg,
  Abs,
  Sign,
  Relu,
  Floor,
  Ceil,
  Trunc,
  Round,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sqrt,
  Rsqrt,
  Reciprocal,
  Sin,
  Cos,
  Tan,
  Asin,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Atanh,
  Sigmoid,
  Erf,
  Gelu,
  GeluSlope,
};
inline constexpr int unary_op_count = static_cast<int>(UnaryOp::GeluSlope) + 1;

/// Div and the gradients take floating dtypes only. On bool, Minimum is "and" and Maximum is "or".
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
  ReluGrad,  ///< a where b is not at or below zero, else 0.
  TanhGrad,  ///< a (1 - b^2)
};
inline constexpr int binary_op_count = static_cast<int>(BinaryOp::TanhGrad) + 1;

enum class CompareOp : std::uint8_t { Equal, NotEqual, Less, LessEqual };
inline constexpr int compare_op_count = static_cast<int>(CompareOp::LessEqual) + 1;

enum class ReduceOp : std::uint8_t { Sum, Prod, Max, Min };

enum class Distribution : std::uint8_t {
  Uniform,  ///< On [0, 1), in float32 or float64.
  Normal,   ///< Standard, in float32 or float64.
  Bits,     ///< On [0, 2^63), in int64.
};

}  // namespace sievegrad::detail
