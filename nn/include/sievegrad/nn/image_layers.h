#pragma once

// Convolutions, batch norm and pooling, as modules.

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/dtypes.h>
#include <sievegrad/ops/images.h>

#include <tuple>

#pragma GCC visibility push(default)
namespace sievegrad::detail {

/// Calls `function(input, sizes, options...)`, with one struct of options or none.
template <auto function, class... Options>
class Pooling : public nn::Module {
 public:
  explicit Pooling(const Shape& sizes) : sizes_(sizes) {}
  template <std::size_t rank>
  explicit Pooling(const BracedSizes<rank>& sizes) : sizes_(sizes, sizes + rank) {}
  Pooling(const Shape& sizes, const Options&... options) requires(sizeof...(Options) > 0)
      : sizes_(sizes), options_(options...) {}
  Tensor forward(const Tensor& input) override {
    return function(input, sizes_, std::get<Options>(options_)...);
  }

 private:
  Shape sizes_;
  std::tuple<Options...> options_;
};

}  // namespace sievegrad::detail

namespace sievegrad::nn {

/// Options of the convolution layers. A size has one number for each side, or one for all.
struct ConvLayerOptions {
  Shape stride{1};
  Shape padding{0};
  Shape dilation{1};
  std::int64_t groups = 1;
  bool same_padding = false;
  bool bias = true;
  DType dtype = get_default_dtype();
  Device device{};
};

/// What the convolutions share. The weight and the bias start uniform within 1 / sqrt(fan-in).
class Convolution : public Module {
 public:
  Tensor forward(const Tensor& input) override;
  /// Draws the values afresh, on the same pattern.
  void reset_parameters();
  Tensors prunable_weights() const override { return {weight()}; }
  Tensor weight() const { return own_tensor("weight"); }
  /// Undefined if the layer has none.
  Tensor bias() const { return own_tensor("bias"); }

 private:
  friend class Conv1d;
  friend class Conv2d;
  friend class SparseConv2d;
  Convolution(std::int64_t sides, std::int64_t in_channels, std::int64_t out_channels,
              const Shape& kernel_size, std::optional<double> sparsity,
              const ConvLayerOptions& options);

  ConvOptions options_;
};

/// `conv1d`, with a weight of [out, in / groups, length].
class Conv1d : public Convolution {
 public:
  Conv1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
         const ConvLayerOptions& options = {})
      : Convolution(1, in_channels, out_channels, kernel_size, {}, options) {}
};

/// `conv2d`, with a weight of [out, in / groups, height, width].
class Conv2d : public Convolution {
 public:
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
         const ConvLayerOptions& options = {})
      : Convolution(2, in_channels, out_channels, kernel_size, {}, options) {}
};

/// Conv2d with a COO weight on a uniformly random pattern. A filter's fan-in is its stored count.
class SparseConv2d : public Convolution {
 public:
  SparseConv2d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
               double sparsity, const ConvLayerOptions& options = {})
      : Convolution(2, in_channels, out_channels, kernel_size, sparsity, options) {}
};

/// Options of the batch norm layers.
struct BatchNormLayerOptions {
  double eps = 1e-5;
  /// With `std::nullopt`, the running statistics are the plain means over all batches so far.
  std::optional<double> momentum = 0.1;
  /// Whether the layer learns a weight and a bias.
  bool affine = true;
  /// If false, eval mode uses the batch's statistics too.
  bool track_running_stats = true;
  DType dtype = get_default_dtype();
  Device device{};
};

/// `batch_norm` of [batch, channels, ...], with a learned weight and bias, and running statistics.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(0, num_features, options) {}
  Tensor forward(const Tensor& input) override;
  Tensor weight() const { return own_tensor("weight"); }
  Tensor bias() const { return own_tensor("bias"); }

 protected:
  BatchNorm(std::int64_t sides, std::int64_t num_features, const BatchNormLayerOptions& options);

 private:
  std::int64_t sides_;
  BatchNormLayerOptions options_;
};

/// BatchNorm for [batch, channels] or [batch, channels, length] alone.
class BatchNorm1d : public BatchNorm {
 public:
  explicit BatchNorm1d(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(1, num_features, options) {}
};

/// BatchNorm for [batch, channels, height, width] alone.
class BatchNorm2d : public BatchNorm {
 public:
  explicit BatchNorm2d(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(2, num_features, options) {}
};

/// Pooling layers. They take the kernel's size and then options, as in `MaxPool2d(3, {.stride =
/// 2})`.
using MaxPool1d = detail::Pooling<max_pool1d, MaxPoolOptions>;
using MaxPool2d = detail::Pooling<max_pool2d, MaxPoolOptions>;
using AvgPool1d = detail::Pooling<avg_pool1d, AvgPoolOptions>;
using AvgPool2d = detail::Pooling<avg_pool2d, AvgPoolOptions>;

/// Adaptive pooling layers. They take the output's size.
using AdaptiveAvgPool1d = detail::Pooling<adaptive_avg_pool1d>;
using AdaptiveAvgPool2d = detail::Pooling<adaptive_avg_pool2d>;
using AdaptiveMaxPool1d = detail::Pooling<adaptive_max_pool1d>;
using AdaptiveMaxPool2d = detail::Pooling<adaptive_max_pool2d>;

}  // namespace sievegrad::nn
#pragma GCC visibility pop
