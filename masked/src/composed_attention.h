#pragma once

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/kernels/detail/compute_attention.h>

namespace sievegrad::detail {

/// The gradients of q, k, v and the bias, by the kernels' mathematics but in primitives: for
/// gradients that are differentiated again. It keeps every weight.
Grads composed_gradients(compute::Attention job, const Array& dy);

}  // namespace sievegrad::detail
