#pragma once

// The losses of <sievegrad/ops/losses.h> as modules, which are called with an input and a target.

#include <sievegrad/nn/module.h>
#include <sievegrad/ops/losses.h>

#pragma GCC visibility push(default)
namespace sievegrad::detail {

template <class Options, Tensor (*function)(const Tensor&, const Tensor&, const Options&)>
class Loss : public nn::Module {
 public:
  /// Weights become buffers, so that they are saved and moved with the model.
  explicit Loss(const Options& options = {}) : options_(options) {
    if constexpr (requires { options.weight; }) register_buffers({{"weight", options.weight}});
    if constexpr (requires { options.pos_weight; })
      register_buffers({{"pos_weight", options.pos_weight}});
  }
  using Module::forward;
  Tensor forward(const Tensor& input, const Tensor& target) const {
    Options options = options_;
    if constexpr (requires { options.weight; }) options.weight = own_tensor("weight");
    if constexpr (requires { options.pos_weight; }) options.pos_weight = own_tensor("pos_weight");
    return function(input, target, options);
  }
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return call_with_hooks({input, target},
                           [&](const Tensors& in) { return Tensors{forward(in[0], in[1])}; })[0];
  }

 private:
  Options options_;
};

}  // namespace sievegrad::detail

namespace sievegrad::nn {

/// Each takes the options of its function, and is called as `loss(input, target)`.
using CrossEntropyLoss = detail::Loss<ClassLossOptions, cross_entropy>;
using NLLLoss = detail::Loss<ClassLossOptions, nll_loss>;
using MSELoss = detail::Loss<LossOptions, mse_loss>;
using L1Loss = detail::Loss<LossOptions, l1_loss>;
using SmoothL1Loss = detail::Loss<SmoothL1LossOptions, smooth_l1_loss>;
using HuberLoss = detail::Loss<HuberLossOptions, huber_loss>;
using KLDivLoss = detail::Loss<KLDivOptions, kl_div>;
using BCELoss = detail::Loss<BCELossOptions, binary_cross_entropy>;
using BCEWithLogitsLoss = detail::Loss<BCEWithLogitsLossOptions, binary_cross_entropy_with_logits>;

}  // namespace sievegrad::nn
#pragma GCC visibility pop
