#pragma once

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/value.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad::detail {

template <>
inline std::vector<std::string_view> choices_of<Reduction>() {
  return {"none", "mean", "sum"};
}

/// What a computed target, such as a mixture of labels in bfloat16, may lie outside 0 to 1.
inline constexpr double target_rounding = 0.01;

/// Refuses a present entry that is NaN, or more than `slack` outside 0 to 1.
inline void check_probabilities(const Tensor& x, std::string_view what, double slack,
                                std::string_view advice) {
  using enum CompareOp;
  const Array given = filled(x).alias();
  const Array p = is_floating_point(given.dtype()) ? given : compute::cast(given, float32);
  const Array is_inside = compute::binary(BinaryOp::Minimum, compute::compare(LessEqual, -slack, p),
                                          compute::compare(LessEqual, p, 1 + slack));
  if (compute::count(is_inside).value_or(p.numel()) == p.numel()) return;
  const Int bad = first_true(compute::compare(Equal, is_inside, false));
  fail<ValueError>("the {} must hold probabilities, from 0 to 1, but holds {:g}. {}", what,
                   compute::item(compute::reshape(p, p.numel()).sliced(0, bad, 1)).to_double(),
                   advice);
}

}  // namespace sievegrad::detail
