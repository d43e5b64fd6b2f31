#pragma once

// Calling a module with other tensors in place of its own.

#include <sievegrad/nn/module.h>

#pragma GCC visibility push(default)
namespace sievegrad::func {

/// Calls the module with `tensors` in place of its parameters and buffers of those names, so that
/// it can be differentiated as a function of them. No other thread may use the module meanwhile.
Tensor functional_call(nn::Module& module, const nn::StateDict& tensors, const Tensor& input);

}  // namespace sievegrad::func
#pragma GCC visibility pop
