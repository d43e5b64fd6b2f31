#pragma once

// Sparse linear layers with ReLU between them, in kernels that apply it and its gradient to data
// that is in the cache anyway, and that transpose nothing between the layers.

#include <sievegrad/core/tensor.h>
#include <sievegrad/kernels/detail/compute.h>

#include <span>

namespace sievegrad::detail {

struct AffineTensors {
  Tensor weight;
  Tensor bias;  ///< It may be undefined.
};

/// How many of the first layers `relu_chain` takes for this input. Tensors that `linear` would
/// refuse end the chain, so this throws nothing.
Int chain_length(const Tensor& input, std::span<const AffineTensors> layers);

/// Applies two or more layers to `x` of [..., in], with ReLU between them and none at the end.
Array relu_chain(const Array& x, std::span<const AffineTensors> layers);

}  // namespace sievegrad::detail
