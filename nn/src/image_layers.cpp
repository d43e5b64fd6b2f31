#include <sievegrad/nn/image_layers.h>
#include <sievegrad/ops/layers.h>

#include "parameters.h"

namespace sievegrad::nn {

using namespace detail;

Convolution::Convolution(std::int64_t sides, std::int64_t in_channels, std::int64_t out_channels,
                         const Shape& kernel_size, std::optional<double> sparsity,
                         const ConvLayerOptions& options)
    : options_{options.stride, options.padding, options.dilation, options.groups,
               options.same_padding} {
  const ErrorScope scope(sides == 1 ? "Conv1d" : "Conv2d");
  const std::int64_t groups = options.groups;
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail<ValueError>("{} groups do not divide {} and {} channels.", groups, in_channels,
                     out_channels);
  }
  if (kernel_size.size() != 1 && kernel_size.size() != sides) {
    fail<ValueError>("kernel_size is {}, not one number, or one for each side.", kernel_size);
  }
  Shape shape{out_channels, in_channels / groups, kernel_size[0]};
  if (sides == 2) shape.push_back(kernel_size.back());
  weight_ = register_parameter(
      "weight", with_default_values(new_weight(shape, sparsity, options.dtype, options.device)));
  if (options.bias) bias_ = register_parameter("bias", default_bias(weight_));
}

Tensor Convolution::forward(const Tensor& input) {
  return (weight_.dim() == 3 ? conv1d : conv2d)(input, weight_, bias_, options_);
}

BatchNorm::BatchNorm(std::int64_t num_features, const BatchNormLayerOptions& options)
    : options_(options) {
  const TensorOptions kind{options.dtype, options.device};
  weight_ = register_parameter("weight", ones(num_features, kind));
  bias_ = register_parameter("bias", zeros(num_features, kind));
  running_mean_ = register_buffer("running_mean", zeros(num_features, kind));
  running_var_ = register_buffer("running_var", ones(num_features, kind));
  batches_ = register_buffer("num_batches_tracked", zeros({}, {int64, options.device}));
}

Tensor BatchNorm::forward(const Tensor& input) {
  Tensor output = batch_norm(input, {running_mean_, running_var_, weight_, bias_, is_training(),
                                     options_.momentum, options_.eps});
  if (is_training()) batches_ += 1;
  return output;
}

Tensor MaxPool2d::forward(const Tensor& input) { return max_pool2d(input, kernel_size_, options_); }

Tensor AvgPool2d::forward(const Tensor& input) { return avg_pool2d(input, kernel_size_, options_); }

Tensor AdaptiveAvgPool2d::forward(const Tensor& input) {
  return adaptive_avg_pool2d(input, output_size_);
}

}  // namespace sievegrad::nn
