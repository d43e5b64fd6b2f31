#pragma once

// The ranges of the dtypes, which follow from their digits and exponents in the table.

#include <sievegrad/core/dtype.h>

#include <bit>
#include <utility>

namespace sievegrad::detail {

/// 2^exponent, for exponents from -1022 on. 1024 gives infinity.
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(1023 + exponent) << 52);
}

/// The lowest number of an integer dtype, and the one after its highest. Both are exact as doubles.
constexpr std::pair<double, double> integer_range(DType dtype) {
  const double end = power_of_two(info_of(dtype).digits);
  return {info_of(dtype).kind == DTypeKind::Signed ? -end : 0, end};
}

// The rest is for floating dtypes.

/// The distance from 1 to the next number.
constexpr double epsilon_of(DType dtype) { return power_of_two(1 - info_of(dtype).digits); }

constexpr double largest_finite(DType dtype) {
  return power_of_two(info_of(dtype).max_exponent - 1) * (2 - epsilon_of(dtype));
}

constexpr double smallest_normal(DType dtype) {
  return power_of_two(2 - info_of(dtype).max_exponent);
}

/// The smallest magnitude that rounds to infinity.
constexpr double overflow_threshold(DType dtype) {
  return power_of_two(info_of(dtype).max_exponent) * (1 - epsilon_of(dtype) / 4);
}

/// The largest magnitude that rounds to zero.
constexpr double underflow_threshold(DType dtype) {
  return smallest_normal(dtype) * (epsilon_of(dtype) / 2);
}

}  // namespace sievegrad::detail
