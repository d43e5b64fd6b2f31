#pragma once

#include <sievegrad/kernels/detail/patches.h>
#include <sievegrad/masked/detail/rows.h>

namespace sievegrad::detail {

/// Convolves each item of a masked [batch, channels, height, width] as it would be alone, at the
/// cost of its present pixels. The items are laid side by side on one image, each within its own
/// zeros, for `convolve`, which adds no padding. `paddings` has both ends' sum for each side.
///
/// A convolution that keeps the sides keeps the mask, and takes absent pixels for zeros. Any other
/// leaves out an item's absent lines, and moves each result on by the lines that it passed over.
Tensor convolve_on_canvas(const Tensor& images, const Patches& patches, const Shape& paddings,
                          const std::function<Array(const Array&)>& convolve);

}  // namespace sievegrad::detail
