#include "stored_values.h"

#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/sorting.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

using Build = std::function<Tensor(const Tensor&)>;

Tensor with_real_sums(const Tensor& values, const Build& build) {
  Tensor matrix = build(values);
  if (matrix.nnz() >= values.numel()) return matrix;
  if (values.dtype() != float64) return build(values.to(float64));
  // An infinity that the file holds is a value, but one that finite entries add up to is not.
  if (!all(isfinite(matrix.flat_values())).item<bool>() &&
      !all(isfinite(build(where(isfinite(values), values, 0)).flat_values())).item<bool>()) {
    refuse_sum(float64);
  }
  return matrix;
}

Tensor with_integer_sums(const Tensor& given, const Build& build) {
  // Most files repeat no entry, and widening them would take up to eight times the memory.
  if (given.dtype() != int64 && build(zeros_like(given)).nnz() >= given.numel())
    return build(given);
  const Tensor values = given.to(int64);
  const Int safe = INT64_MAX / std::max<Int>(values.numel(), 1);
  if (values.numel() == 0 ||
      (amax(values).item<Int>() <= safe && amin(values).item<Int>() >= -safe)) {
    return build(values);
  }
  // The upper and lower 32 bits are summed apart, where neither can overflow.
  constexpr Int base = Int{1} << 32;
  const Tensor upper = floor_divide(values, base);
  const Tensor matrix = build(values - upper * base);
  const Tensor carry = floor_divide(matrix.flat_values(), base);
  const Tensor high = build(upper).flat_values() + carry;
  if (any(logical_or(high > INT32_MAX, high < INT32_MIN)).item<bool>()) refuse_sum(int64);
  return matrix.with_values(high * base + (matrix.flat_values() - carry * base));
}

}  // namespace

void ValueList::add(const Lines& lines, std::string_view text) {
  const double value = lines.real_number(text);
  if (is_whole_ && !(std::isfinite(value) && value == std::trunc(value))) {
    is_whole_ = false;  // The cast to the dtype will refuse it.
    reals_.assign(integers_.begin(), integers_.end());
  }
  if (is_whole_) {
    integers_.push_back(lines.integer_value(text));
  } else {
    reals_.push_back(value);
  }
}

Tensor ValueList::to_tensor() const { return is_whole_ ? tensor(integers_) : tensor(reals_); }

Tensor with_widened_sums(const Tensor& values, const Build& build) {
  return is_floating_point(values.dtype()) ? with_real_sums(values, build)
                                           : with_integer_sums(values, build);
}

void refuse_sum(DType dtype) {
  fail<ValueError>("the sum of its duplicate entries does not fit {}.", dtype);
}

Tensor checked_cast(const Tensor& x, DType dtype) {
  if (dtype == x.dtype() || dtype == boolean || (dtype == int64 && !is_floating_point(x.dtype()))) {
    return x.to(dtype);
  }
  const Tensor before = x.get_data().flat_values();
  const auto refuse_any = [&](const Tensor& is_damaged) {
    const Tensor places = nonzero(is_damaged);
    if (places.numel() == 0) return;
    fail<ValueError>("{} cannot hold the value {}. Ask for a dtype that can, such as {}.", dtype,
                     before[places[0].item<Int>()].item(),
                     is_floating_point(x.dtype()) ? float64 : int64);
  };
  if (is_floating_point(dtype)) {
    Tensor cast = x.to(dtype);
    refuse_any(isinf(cast.get_data().flat_values()) != isinf(before));
    return cast;
  }
  const auto [least, end] = integer_range(dtype);
  const Tensor wide = before.to(float64);
  refuse_any(logical_or(logical_or(wide < least, wide >= end), floor(wide) != wide));
  return x.to(dtype);
}

}  // namespace sievegrad::detail
