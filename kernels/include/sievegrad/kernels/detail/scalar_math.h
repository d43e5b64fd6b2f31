#pragma once

// What casts, binary operations and reductions mean, written once for every device.
// `T` is the type computed in: float for the half types, else the element's own.

#include <sievegrad/kernels/detail/op_codes.h>

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define SIEVEGRAD_SHARED __host__ __device__ __forceinline__
#else
#define SIEVEGRAD_SHARED inline
#endif

namespace sievegrad::detail::math {

template <class T>
SIEVEGRAD_SHARED bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

/// A cast with a result for every input: floating point goes to integers through int64, where it
/// saturates, and NaN gives 0.
template <class To, class From>
SIEVEGRAD_SHARED To convert(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return x != From(0);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr From limit = 9223372036854775808.0;
    if (is_nan(x)) return 0;
    if (x >= limit) return static_cast<To>(INT64_MAX);
    return static_cast<To>(x <= -limit ? INT64_MIN : static_cast<std::int64_t>(x));
  } else {
    return static_cast<To>(x);
  }
}

/// Integer arithmetic goes through this type, so that overflow wraps and is not undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <class T>
SIEVEGRAD_SHARED T negate(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(0 - static_cast<Wrapping<T>>(x));
  } else {
    return -x;
  }
}

template <class T>
SIEVEGRAD_SHARED T power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    const auto wide = static_cast<std::int64_t>(+exponent);
    auto factor = static_cast<std::uint64_t>(+base);
    if (wide < 0 && factor != 1 && factor + 1 != 0) return 0;
    std::uint64_t result = 1;
    for (auto bits = static_cast<std::uint64_t>(wide); bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) result *= factor;
      factor *= factor;
    }
    return static_cast<T>(result);
  }
}

/// The remainder with the dividend's sign, as in C. Integer division by zero gives 0.
template <class T>
SIEVEGRAD_SHARED T fmod(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == T(0) || (std::is_signed_v<T> && b == T(-1)) ? T(0) : static_cast<T>(a % b);
  }
}

/// The remainder with the divisor's sign, as in Python.
template <class T>
SIEVEGRAD_SHARED T remainder(T a, T b) {
  const T rest = math::fmod(a, b);
  return rest != T(0) && (rest < T(0)) != (b < T(0)) ? static_cast<T>(rest + b) : rest;
}

template <class T>
SIEVEGRAD_SHARED T trunc_divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::trunc(a / b);
  } else {
    if (b == T(0)) return 0;
    return std::is_signed_v<T> && b == T(-1) ? negate(a) : static_cast<T>(a / b);
  }
}

template <class T>
SIEVEGRAD_SHARED T floor_divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0) return a / b;
    // floor(a / b) is one too large where the quotient rounds up to an integer.
    const T rest = std::fmod(a, b);
    return std::rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  } else {
    if (b == T(0)) return 0;
    if (std::is_signed_v<T> && b == T(-1)) return negate(a);
    return static_cast<T>(a / b - (a % b != 0 && (a < T(0)) != (b < T(0)) ? 1 : 0));
  }
}

/// The operations that take integers alone. A count that is negative or too large shifts all bits
/// out.
template <std::integral T>
SIEVEGRAD_SHARED T binary_of_kind(BinaryOp op, T a, T b) {
  const auto x = static_cast<std::uint64_t>(+a);
  const auto y = static_cast<std::uint64_t>(+b);
  switch (op) {
    case BinaryOp::BitwiseAnd: return convert<T>(x & y);
    case BinaryOp::BitwiseOr: return convert<T>(x | y);
    case BinaryOp::BitwiseXor: return convert<T>(x ^ y);
    case BinaryOp::ShiftLeft: return convert<T>(y < 64 ? x << y : 0);
    case BinaryOp::ShiftRight: return convert<T>(static_cast<std::int64_t>(x) >> (y < 64 ? y : 63));
    default: return a;
  }
}

/// The operations that take floating numbers alone.
template <std::floating_point T>
SIEVEGRAD_SHARED T binary_of_kind(BinaryOp op, T a, T b) {
  switch (op) {
    case BinaryOp::Atan2: return std::atan2(a, b);
    case BinaryOp::Hypot: return std::hypot(a, b);
    // Equal infinities have no difference.
    case BinaryOp::LogAddExp:
      return (a > b ? a : b) + std::log1p(a == b ? T(1) : std::exp(-std::abs(a - b)));
    case BinaryOp::XLogY: return a == 0 && !is_nan(b) ? T(0) : a * std::log(b);
    default: return a;
  }
}

template <class T>
SIEVEGRAD_SHARED T binary(BinaryOp op, T a, T b) {
  const auto x = static_cast<Wrapping<T>>(+a);
  const auto y = static_cast<Wrapping<T>>(+b);
  switch (op) {
    case BinaryOp::Add: return convert<T>(x + y);
    case BinaryOp::Sub: return convert<T>(x - y);
    case BinaryOp::Mul: return convert<T>(x * y);
    case BinaryOp::Div:
      if constexpr (std::is_floating_point_v<T>) return a / b;
      return floor_divide(a, b);
    case BinaryOp::Pow: return power(a, b);
    case BinaryOp::Maximum: return a > b || is_nan(a) ? a : b;
    case BinaryOp::Minimum: return a < b || is_nan(a) ? a : b;
    case BinaryOp::FloorDivide: return floor_divide(a, b);
    case BinaryOp::Remainder: return remainder(a, b);
    case BinaryOp::TruncDivide: return trunc_divide(a, b);
    case BinaryOp::Fmod: return math::fmod(a, b);
    default: return binary_of_kind(op, a, b);
  }
}

template <class T>
SIEVEGRAD_SHARED bool compare(CompareOp op, T a, T b) {
  switch (op) {
    case CompareOp::Equal: return a == b;
    case CompareOp::NotEqual: return a != b;
    case CompareOp::Less: return a < b;
    case CompareOp::LessEqual: return a <= b;
  }
  return false;
}

/// One step of a reduction.
template <class T>
SIEVEGRAD_SHARED T combine(ReduceOp op, T a, T b) {
  switch (op) {
    case ReduceOp::Sum: return binary(BinaryOp::Add, a, b);
    case ReduceOp::Prod: return binary(BinaryOp::Mul, a, b);
    case ReduceOp::Max: return binary(BinaryOp::Maximum, a, b);
    case ReduceOp::Min: return binary(BinaryOp::Minimum, a, b);
  }
  return a;
}

/// What Max or Min gives for no terms.
template <class T>
SIEVEGRAD_SHARED T weakest(ReduceOp op) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) {
    return op == ReduceOp::Max ? -Limits::infinity() : Limits::infinity();
  } else {
    return op == ReduceOp::Max ? Limits::lowest() : Limits::max();
  }
}

/// Whether `candidate` strictly beats `best` under Max or Min. NaN beats every number.
template <class T>
SIEVEGRAD_SHARED bool beats(ReduceOp op, T candidate, T best) {
  if (is_nan(candidate) || is_nan(best)) return !is_nan(best);
  return op == ReduceOp::Max ? candidate > best : candidate < best;
}

}  // namespace sievegrad::detail::math
