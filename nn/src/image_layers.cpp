#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/image_layers.h>

#include "parametrized.h"

namespace sievegrad::nn {

using namespace detail;

Convolution::Convolution(std::int64_t sides, std::int64_t in_channels, std::int64_t out_channels,
                         const Shape& kernel_size, std::optional<double> sparsity,
                         const ConvLayerOptions& options)
    : options_{options.stride, options.padding, options.dilation, options.groups,
               options.same_padding} {
  register_parameters(
      convolution_parameters(sides, in_channels, out_channels, kernel_size, options.groups,
                             {options.bias, sparsity, options.dtype, options.device}));
  reset_parameters();
}

void Convolution::reset_parameters() {
  check_resettable(*this);
  reset_affine(weight(), bias());
}

Tensor Convolution::forward(const Tensor& input) {
  return (weight().dim() == 3 ? conv1d : conv2d)(input, weight(), bias(), options_);
}

BatchNorm::BatchNorm(std::int64_t sides, std::int64_t num_features,
                     const BatchNormLayerOptions& options)
    : sides_(sides), options_(options) {
  const TensorOptions type{options.dtype, options.device};
  register_parameters(norm_parameters(num_features, options.affine, options.affine, type));
  register_buffers(running_statistics(num_features, options.track_running_stats, type));
}

Tensor BatchNorm::forward(const Tensor& input) {
  return batch_norm_layer(input, sides_,
                          {weight(), bias(), own_tensor("running_mean"), own_tensor("running_var"),
                           own_tensor("num_batches_tracked")},
                          options_, is_training());
}

}  // namespace sievegrad::nn
