#pragma once

// Transforms of functions, which nest in any order. A tangent looks like its tensor, as a gradient
// does: it has the same layout, pattern, mask and dtype.

#include <sievegrad/ops/autograd.h>

#pragma GCC visibility push(default)
namespace sievegrad::func {

/// The function's outputs, and their derivatives along `tangents`: one for each primal, in any
/// layout. Both are computed together, and nothing is kept for a later pass. No-grad mode does not
/// stop tangents, but `detach` does.
autograd::JvpResult jvp(const std::function<Tensors(const Tensors&)>& function,
                        const Tensors& primals, const Tensors& tangents);

/// A function from inputs to their gradients, as `grad` returns it.
using GradientFunction = std::function<Tensors(const Tensors&)>;

/// The function that gives the gradient of `function`, whose result is one number, for each input.
GradientFunction grad(std::function<Tensor(const Tensors&)> function);

}  // namespace sievegrad::func
#pragma GCC visibility pop
