#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/nn/optimizer.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>

#include "settings.h"

namespace sievegrad::optim {

using namespace detail;

namespace {

/// The contiguous values of a state tensor, which starts as zeros.
const Array& state_values(State& state, const std::string& name, const Tensor& param) {
  Tensor& tensor = state.tensors[name];
  const DType dtype = compute::accumulation_dtype(param.dtype());
  tensor = tensor.defined() ? tensor.to(dtype).contiguous() : zeros_like(param, {.dtype = dtype});
  return values_of(tensor);
}

const Array& writable_values(const Tensor& param) {
  check_write(values_of(param), false);
  return values_of(param);
}

}  // namespace

SGD::SGD(const Tensors& params, const SGDOptions& options)
    : Optimizer(params, options.lr, options.weight_decay), options_(options) {
  const ErrorScope scope("SGD");
  check_at_least("momentum", options.momentum, 0);
  check_fraction("dampening", options.dampening);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail<ValueError>("nesterov needs a momentum above 0, and no dampening.");
  }
}

void SGD::update(const Tensor& param, State& state, const ParamGroup& group) {
  const ErrorScope scope("SGD");
  const SgdStep step{.lr = group.lr,
                     .momentum = options_.momentum,
                     .dampening = options_.dampening,
                     .weight_decay = group.weight_decay,
                     .nesterov = options_.nesterov,
                     .first = !state.tensors.contains("momentum_buffer")};
  const Array& values = writable_values(param);
  const Array velocity =
      step.momentum == 0 ? Array() : state_values(state, "momentum_buffer", param);
  compute::sgd_step(step, values, values_of(param.grad()), velocity);
}

Adam::Adam(const Tensors& params, const AdamOptions& options)
    : Optimizer(params, options.lr, options.weight_decay), options_(options) {
  const ErrorScope scope("Adam");
  check_at_least("eps", options.eps, 0);
  for (const double beta : {options.betas.first, options.betas.second}) {
    if (!(beta >= 0 && beta < 1)) fail<ValueError>("a beta is {}, but must be in [0, 1).", beta);
  }
}

void Adam::update(const Tensor& param, State& state, const ParamGroup& group) {
  const ErrorScope scope("Adam");
  const AdamStep step{.lr = group.lr,
                      .beta1 = options_.betas.first,
                      .beta2 = options_.betas.second,
                      .eps = options_.eps,
                      .weight_decay = group.weight_decay,
                      .decoupled = decoupled_,
                      .step = state.step + 1};
  const Array born = state.born.defined() ? compute::contiguous(values_of(state.born)) : Array();
  compute::adam_step(step, writable_values(param), values_of(param.grad()),
                     state_values(state, "exp_avg", param),
                     state_values(state, "exp_avg_sq", param), born);
}

AdamW::AdamW(const Tensors& params, const AdamWOptions& options)
    : Adam(params, {options.lr, options.betas, options.eps, options.weight_decay}) {
  decoupled_ = true;
}

}  // namespace sievegrad::optim
