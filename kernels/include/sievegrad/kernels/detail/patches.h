#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/detail/scalar_math.h>

namespace sievegrad::detail {

/// How a kernel slides along one dimension of an image.
struct Sliding {
  Int size = 1;
  Int kernel = 1;
  Int stride = 1;
  Int padding = 0;  ///< Before the first pixel. What comes after the last follows from `steps`.
  Int dilation = 1;
  Int steps = 1;

  /// The pixel under a tap of the kernel, or -1 in the padding.
  SIEVEGRAD_SHARED Int pixel(Int step, Int tap) const {
    const Int at = step * stride + tap * dilation - padding;
    return at >= 0 && at < size ? at : -1;
  }

  /// The step at which a tap lies on a pixel, or -1 if it never does.
  SIEVEGRAD_SHARED Int step(Int pixel, Int tap) const {
    const Int travel = pixel + padding - tap * dilation;
    return travel >= 0 && travel % stride == 0 && travel / stride < steps ? travel / stride : -1;
  }
};

/// Images of [channels, height, width, batch] as a matrix, with a row for each (channel, tap) and a
/// column for each (step down, step across, item). With the batch last, neighbouring columns read
/// neighbouring memory whatever the stride.
struct Patches {
  Int channels = 0;
  Int batch = 0;
  Sliding down;
  Sliding across;

  SIEVEGRAD_SHARED Int taps() const { return down.kernel * across.kernel; }
  SIEVEGRAD_SHARED Int rows() const { return channels * taps(); }
  SIEVEGRAD_SHARED Int columns() const { return down.steps * across.steps * batch; }
  /// The elements of one channel.
  SIEVEGRAD_SHARED Int plane() const { return down.size * across.size * batch; }

  /// The element of a channel that a tap reads for a column, or -1 in the padding.
  SIEVEGRAD_SHARED Int source(Int tap, Int column) const {
    const Int y = down.pixel(column / batch / across.steps, tap / across.kernel);
    const Int x = across.pixel(column / batch % across.steps, tap % across.kernel);
    return y < 0 || x < 0 ? -1 : (y * across.size + x) * batch + column % batch;
  }
};

}  // namespace sievegrad::detail
