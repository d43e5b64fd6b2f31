#pragma once

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/images.h>

#pragma GCC visibility push(default)
namespace sievegrad::nn {

struct ConvLayerOptions {
  Shape stride{1};
  Shape padding{0};
  Shape dilation{1};
  std::int64_t groups = 1;
  bool same_padding = false;
  bool bias = true;
  DType dtype = float32;
  Device device{};
};

/// What the convolutions share. The weight and the bias start uniform within 1 / sqrt(fan-in).
class Convolution : public Module {
 public:
  Tensor forward(const Tensor& input) override;
  Tensors prunable_weights() const override { return {weight_}; }
  const Tensor& weight() const { return weight_; }
  /// Undefined if the layer has none.
  const Tensor& bias() const { return bias_; }

 private:
  friend class Conv1d;
  friend class Conv2d;
  friend class SparseConv2d;
  Convolution(std::int64_t sides, std::int64_t in_channels, std::int64_t out_channels,
              const Shape& kernel_size, std::optional<double> sparsity,
              const ConvLayerOptions& options);

  Tensor weight_;
  Tensor bias_;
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

struct BatchNormLayerOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  DType dtype = float32;
  Device device{};
};

/// `batch_norm` for inputs of any rank, with a learned weight and bias, and running statistics.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(std::int64_t num_features, const BatchNormLayerOptions& options = {});
  Tensor forward(const Tensor& input) override;

 private:
  Tensor weight_, bias_, running_mean_, running_var_, batches_;
  BatchNormLayerOptions options_;
};
using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;

/// `max_pool2d` as a module.
class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(const Shape& kernel_size, const MaxPoolOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor forward(const Tensor& input) override;

 private:
  Shape kernel_size_;
  MaxPoolOptions options_;
};

/// `avg_pool2d` as a module.
class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(const Shape& kernel_size, const AvgPoolOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor forward(const Tensor& input) override;

 private:
  Shape kernel_size_;
  AvgPoolOptions options_;
};

/// `adaptive_avg_pool2d` as a module.
class AdaptiveAvgPool2d : public Module {
 public:
  explicit AdaptiveAvgPool2d(const Shape& output_size) : output_size_(output_size) {}
  Tensor forward(const Tensor& input) override;

 private:
  Shape output_size_;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
