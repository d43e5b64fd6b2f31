#pragma once

#include <sievegrad/core/tensor.h>
#include <sievegrad/kernels/detail/patches.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>

#include <string_view>

namespace sievegrad::detail {

/// Refuses what is not a floating, strided [batch, channels, sides...], with or without the batch.
inline void check_images(const Tensor& input, Int sides) {
  check_floating(input);
  require_strided_layout(input);
  if (input.dim() != sides + 1 && input.dim() != sides + 2) {
    fail<ShapeError>(
        "the input has shape {}, not [batch, channels, {}], with or without the batch.",
        input.shape(), sides == 1 ? "length" : "height, width");
  }
}

/// One number for each side, none below `lowest`.
inline Shape for_each_side(std::string_view name, const Shape& given, Int sides, Int lowest) {
  constexpr Int highest = INT32_MAX;
  const auto fits = [&](Int number) { return number >= lowest && number <= highest; };
  if ((given.size() != 1 && given.size() != sides) || !std::ranges::all_of(given, fits)) {
    fail<ValueError>("{} is {}, but must be one number, or one for each side, from {} to {}.", name,
                     given, lowest, highest);
  }
  return given.size() == sides ? given : Shape{given[0], given[0]};
}

/// With its count of steps, given the padding at the end. Refuses a kernel that does not fit.
inline Sliding counted(Sliding sliding, Int end_padding) {
  const Int span = (sliding.kernel - 1) * sliding.dilation + 1;
  const Int padded = sliding.size + sliding.padding + end_padding;
  if (sliding.kernel < 1 || span > padded) {
    fail<ShapeError>("a kernel that spans {} does not fit a side of {}. Pad the input more.", span,
                     sliding.size);
  }
  sliding.steps = (padded - span) / sliding.stride + 1;
  return sliding;
}

}  // namespace sievegrad::detail
