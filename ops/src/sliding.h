#pragma once

#include <sievegrad/core/tensor.h>
#include <sievegrad/kernels/detail/patches.h>

#include <string_view>

namespace sievegrad::detail {

/// Refuses what is not a floating, strided [batch, channels, sides...], with or without the batch.
void check_images(const Tensor& input, Int sides);

/// One number for each side, none below `lowest`.
Shape for_each_side(std::string_view name, const Shape& given, Int sides, Int lowest);

/// With its count of steps, given the padding at the end. Refuses a kernel that does not fit.
Sliding counted(Sliding sliding, Int end_padding);

}  // namespace sievegrad::detail
