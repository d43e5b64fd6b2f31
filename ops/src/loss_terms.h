#pragma once

// What the losses over classes and the pointwise ones share.

#include <sievegrad/ops/detail/value.h>
#include <sievegrad/ops/losses.h>
#include <sievegrad/ops/reduction.h>

namespace sievegrad::detail {

/// What a computed target, such as a mixture of labels in bfloat16, may lie outside 0 to 1.
inline constexpr double target_rounding = 0.01;
inline constexpr std::string_view target_rule = "the target must hold probabilities, from 0 to 1";

inline Tensor reduce_losses(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean ? mean(losses) : sievegrad::sum(losses);
}

template <>
inline std::vector<std::string_view> choices_of<Reduction>() {
  return {"none", "mean", "sum"};
}

}  // namespace sievegrad::detail
