#pragma once

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/patches.h>

namespace sievegrad::detail {

/// [batch, channels, height, width] to [batch, outputs, steps down, steps across], in float32 or
/// float64. The weight is [outputs, channels / groups, taps...], in any layout and floating dtype.
/// `bias` may be undefined.
Array convolution(const Patches& patches, Int groups, const Array& x, const Tensor& weight,
                  const Array& bias);

}  // namespace sievegrad::detail
