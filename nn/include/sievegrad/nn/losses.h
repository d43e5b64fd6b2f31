#pragma once

// The losses of <sievegrad/ops/losses.h> as modules, which are called with an input and a target.

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/losses.h>

#pragma GCC visibility push(default)
namespace sievegrad::detail {

template <class Options, Tensor (*function)(const Tensor&, const Tensor&, const Options&)>
class Loss : public nn::Module {
 public:
  /// The classes' weights become a buffer, so that they are saved and moved with the model.
  explicit Loss(const Options& options = {}) : options_(options) {
    if constexpr (requires { options.weight; }) register_buffers({{"weight", options.weight}});
  }
  using Module::forward;
  Tensor forward(const Tensor& input, const Tensor& target) const {
    return function(input, target, options_);
  }
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return forward(input, target);
  }

 private:
  Options options_;
};

}  // namespace sievegrad::detail

namespace sievegrad::nn {

using CrossEntropyLoss = detail::Loss<ClassLossOptions, cross_entropy>;
using NLLLoss = detail::Loss<ClassLossOptions, nll_loss>;
using MSELoss = detail::Loss<LossOptions, mse_loss>;
using BCELoss = detail::Loss<LossOptions, binary_cross_entropy>;
using BCEWithLogitsLoss = detail::Loss<LossOptions, binary_cross_entropy_with_logits>;

}  // namespace sievegrad::nn
#pragma GCC visibility pop
