#pragma once

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/kernels/detail/convolution.h>

namespace sievegrad::detail::prim {

/// The differentiable `compute::convolve`. `source` names the sparse tensor, if any, whose values
/// were rearranged to give `weight`.
Array convolve(const compute::Convolution& job, const Array& weight, const Array& x,
               const Array& bias = {}, const SparseSource& source = {});

}  // namespace sievegrad::detail::prim
