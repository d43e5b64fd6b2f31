#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/pattern/detail/searching.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

/// A Scalar keeps an unsigned integer from 2^63 on as a negative one, beside its true double.
bool has_wrapped(Scalar number) {
  return number.dtype() == int64 && number.to<Int>() < 0 && number.to_double() > 0;
}

/// True at the elements that do not fit.
Array misfits(const Array& values, DType dtype) {
  using compute::compare;
  using enum CompareOp;
  const Array x = compute::cast(values, float64);
  if (is_floating_point(dtype)) {
    const Array size = compute::unary(UnaryOp::Abs, x);
    return compute::binary(BinaryOp::Minimum, compare(LessEqual, overflow_threshold(dtype), size),
                           compare(Less, size, HUGE_VAL));
  }
  const auto [lowest, end] = integer_range(dtype);
  Array outside =
      compute::binary(BinaryOp::Maximum, compare(Less, x, lowest), compare(LessEqual, end, x));
  if (!is_floating_point(values.dtype())) return outside;
  return compute::binary(BinaryOp::Maximum, outside,
                         compare(NotEqual, x, compute::unary(UnaryOp::Trunc, x)));
}

}  // namespace

bool fits(Scalar number, DType dtype) {
  if (dtype == boolean) return true;
  if (has_wrapped(number)) return false;
  const double value = number.to_double();
  if (is_floating_point(dtype)) {
    return std::abs(value) < overflow_threshold(dtype) || !std::isfinite(value);
  }
  if (dtype == int64 && number.dtype() != float64) return true;
  const auto [lowest, end] = integer_range(dtype);
  return value >= lowest && value < end && value == std::trunc(value);
}

void check_fits(Scalar number, DType dtype) {
  if (fits(number, dtype)) return;
  const double value = number.to_double();
  if (has_wrapped(number)) {
    fail<ValueError>("{} is outside the range of int64. Pass it as a double.", value);
  }
  if (!is_floating_point(dtype) && value != std::trunc(value)) {
    fail<ValueError>(
        "{} cannot hold {}, which is not a whole number. Round it, or use a floating "
        "dtype.",
        dtype, value);
  }
  fail<ValueError>(
      "{} is outside the range of {}. Use a wider dtype.",
      number.dtype() == float64 ? fmt::format("{}", value) : std::to_string(number.to<Int>()),
      dtype);
}

void check_fits(const Array& values, DType dtype) {
  const DType own = values.dtype();
  // Promotion takes any integer to float16, whose range is the smaller one.
  const bool may_overflow = is_floating_point(dtype) && !is_floating_point(own) &&
                            info_of(own).digits >= info_of(dtype).max_exponent;
  if ((promote_types(own, dtype) == dtype && !may_overflow) || dtype == boolean) return;
  const Int bad = first_true(misfits(values, dtype));
  if (bad >= 0) check_fits(element_at(values, bad), dtype);
}

bool keeps_magnitude(Scalar number, DType dtype) {
  const double size = std::abs(number.to_double());
  return fits(number, dtype) && !(size > 0 && size <= underflow_threshold(dtype));
}

bool holds_exactly(Int number, DType dtype) {
  if (dtype == boolean) return number == 0 || number == 1;
  if (!is_floating_point(dtype)) return fits(number, dtype);
  const Int limit = Int{1} << info_of(dtype).digits;
  return number >= -limit && number <= limit;
}

void check_setting(std::string_view name, double value, double lowest, double highest) {
  if (value >= lowest && value <= highest) return;
  if (std::isinf(highest))
    fail<ValueError>("{} is {}, but must be at least {}.", name, value, lowest);
  fail<ValueError>("{} is {}, but must be from {} to {}.", name, value, lowest, highest);
}

}  // namespace sievegrad::detail
