#include "value_checks.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/searching.h>

#include <algorithm>

namespace sievegrad::detail {
namespace {

[[noreturn]] void refuse_value(const FailedCheck& failed) {
  const std::string_view advice = failed.check.advice;
  fail<ValueError>("{}, but holds {:g}.{}{}{}", failed.check.what, failed.real,
                   advice.empty() ? "" : " ", advice, failed.remark);
}

}  // namespace

void check_values(const Tensor& x, double low, double high, std::string_view rule,
                  std::string_view advice) {
  using enum CompareOp;
  const Array given = filled(x, std::clamp(0.0, low, high)).alias();
  const Array values = is_floating_point(given.dtype()) ? given : compute::cast(given, float32);
  const RangeCheck check{
      .low = low, .high = high, .raise = refuse_value, .what = rule, .advice = advice};
  if (compute::defers_checks(values.device()) && values.numel() > 0) {
    compute::check_later(check, values);
    return;
  }
  const Array is_inside =
      compute::binary(BinaryOp::Minimum, compute::compare(LessEqual, low, values),
                      compute::compare(LessEqual, values, high));
  if (compute::count(is_inside).value_or(values.numel()) == values.numel()) return;
  const Int bad = first_true(compute::compare(Equal, is_inside, false));
  refuse_value({.check = check, .real = element_at(values, bad).to_double()});
}

}  // namespace sievegrad::detail
