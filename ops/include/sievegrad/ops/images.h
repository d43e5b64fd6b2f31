#pragma once

// Convolution and pooling.
//
// Operations on [batch, channels, sides...], where the batch may be left out. Inputs are strided,
// with or without a mask. A setting has one number for each side, or one for all.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The options of the convolutions.
struct ConvOptions {
  Shape stride{1};
  Shape padding{0};
  Shape dilation{1};
  std::int64_t groups = 1;
  /// In place of `padding`: as much as keeps the sides, with the odd pixel at the end.
  bool same_padding = false;
};

/// out[n, o, i, j] = bias[o] + the sum of weight[o, c, p, q] x input[n, c, i stride + p dilation -
/// padding, ...], over the channels c of o's group. `weight` is [out, channels / groups, height,
/// width], in any layout; only its stored entries cost time. Each item of a masked input gets what
/// it would alone: a result with the input's sides keeps its mask, and any other is present where
/// the item, without its absent lines, has a result. Patches are gathered a panel at a time, so the
/// unfolded input is never held whole. The result lies in memory with the batch last, an order that
/// pooling, batch norm and elementwise operations keep.
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
/// The same along one side.
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

/// The options of max pooling.
struct MaxPoolOptions {
  /// Empty: the kernel's size.
  Shape stride{};
  Shape padding{0};
  Shape dilation{1};
  /// Keep a last window that hangs over the end.
  bool ceil_mode = false;
};

/// The largest element of each window. The first such gets the gradient.
Tensor max_pool2d(const Tensor& input, const Shape& kernel_size,
                  const MaxPoolOptions& options = {});
Tensor max_pool1d(const Tensor& input, const Shape& kernel_size,
                  const MaxPoolOptions& options = {});

/// The options of average pooling. An empty stride stands for the kernel's size.
struct AvgPoolOptions {
  Shape stride{};
  Shape padding{0};
  bool ceil_mode = false;
  bool count_include_pad = true;
};

/// The mean of each window. Absent entries do not count.
Tensor avg_pool2d(const Tensor& input, const Shape& kernel_size,
                  const AvgPoolOptions& options = {});
Tensor avg_pool1d(const Tensor& input, const Shape& kernel_size,
                  const AvgPoolOptions& options = {});

/// Pooling to a given size. Window i of n reaches from floor(i side / n) to ceil((i + 1) side / n).
Tensor adaptive_avg_pool2d(const Tensor& input, const Shape& output_size);
Tensor adaptive_avg_pool1d(const Tensor& input, const Shape& output_size);
Tensor adaptive_max_pool2d(const Tensor& input, const Shape& output_size);
Tensor adaptive_max_pool1d(const Tensor& input, const Shape& output_size);

}  // namespace sievegrad
#pragma GCC visibility pop
