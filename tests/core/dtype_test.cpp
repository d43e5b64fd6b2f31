#include <sievegrad/core/detail/dtype_limits.h>

#include <limits>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

template <class T>
void expect_limits_of() {
  using Limits = std::numeric_limits<T>;
  const DType dtype = dtype_of<T>;
  EXPECT_EQ(element_size(dtype), std::int64_t{sizeof(T)});
  if constexpr (Limits::is_integer) {
    EXPECT_EQ(detail::integer_range(dtype).first, static_cast<double>(Limits::lowest()));
    EXPECT_EQ(detail::integer_range(dtype).second, static_cast<double>(Limits::max()) + 1);
  } else {
    EXPECT_EQ(detail::epsilon_of(dtype), Limits::epsilon());
    EXPECT_EQ(detail::largest_finite(dtype), Limits::max());
    EXPECT_EQ(detail::smallest_normal(dtype), Limits::min());
  }
}

TEST(DTypeTable, AgreesWithTheCompilersLimits) {
  expect_limits_of<std::uint8_t>();
  expect_limits_of<std::int8_t>();
  expect_limits_of<std::int32_t>();
  expect_limits_of<std::int64_t>();
  expect_limits_of<float>();
  expect_limits_of<double>();
}

TEST(DTypeTable, ThresholdsAreWhereCastsOverflowAndUnderflow) {
  for (const detail::DTypeInfo& row : detail::dtype_table) {
    EXPECT_EQ(&detail::info_of(row.dtype), &row);
    if (!is_floating_point(row.dtype) || row.dtype == float64) continue;
    const auto cast = [&](double x) { return full({}, x, {float64}).to(row.dtype).item(); };
    const double overflow = detail::overflow_threshold(row.dtype);
    const double underflow = detail::underflow_threshold(row.dtype);
    EXPECT_EQ(cast(overflow), HUGE_VAL) << row.name;
    EXPECT_EQ(cast(overflow * (1 - detail::epsilon_of(row.dtype) / 8)),
              detail::largest_finite(row.dtype))
        << row.name;
    EXPECT_EQ(cast(underflow), 0) << row.name;
    EXPECT_EQ(cast(underflow * 1.5), 2 * underflow) << row.name;
  }
}

}  // namespace
}  // namespace sievegrad::test
