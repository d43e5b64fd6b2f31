#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangent_level.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/func.h>

#include "variables.h"

namespace sievegrad {

using namespace detail;

namespace {

/// Gives the `duals` their tangents, calls the function on them, and collects the outputs'.
autograd::JvpResult pushed_forward(const std::function<Tensors(const Tensors&)>& function,
                                   const Tensors& duals, const Tensors& tangents,
                                   const LevelOptions& options) {
  if (tangents.size() != duals.size()) {
    fail<ValueError>("received {} tangents for {} inputs.", tangents.size(), duals.size());
  }
  TangentLevel level(options);
  for (std::size_t i = 0; i < duals.size(); ++i) {
    const GradModeGuard mode(is_grad_enabled() && options.is_recorded);
    const Array& values = raw_values(duals[i]);
    if (!is_differentiable(values.dtype())) {
      fail<DTypeError>("input {} is {}, which has no tangent. Let the function capture it.", i,
                       values.dtype());
    }
    const Array given = project_gradient(tangents[i], duals[i], fmt::format("tangent {}", i));
    // The function may write to its input.
    level.set_tangent(values,
                      may_overlap(given.view(), values.view()) ? prim::clone(given) : given);
  }
  autograd::JvpResult result{[&] {
    const ErrorScope users_code("");
    return function(duals);
  }()};
  Arrays found;
  for (const Tensor& y : result.outputs) found.push_back(level.tangent_of(raw_values(y)));
  // That leaves each tangent with one holder, unless it is the caller's own or another output's.
  for (const Tensor& y : result.outputs) level.set_tangent(raw_values(y), {});
  const GradModeGuard mode(is_grad_enabled() && options.is_recorded);
  for (std::size_t k = 0; k < found.size(); ++k) {
    const Array& y = raw_values(result.outputs[k]);
    Array own = std::move(found[k]);
    if (!own.defined()) own = compute::zeros(y.shape(), y.dtype(), y.device());
    forget_unreachable_base(own);
    if (!own.is_unshared() || !is_packed(own.view())) own = prim::clone(own);
    result.tangents.push_back(wrap_like(own, result.outputs[k]));
  }
  return result;
}

}  // namespace

autograd::JvpResult func::jvp(const std::function<Tensors(const Tensors&)>& function,
                              const Tensors& primals, const Tensors& tangents) {
  refuse_in_trace("jvp", Escape::Gradient);
  const ErrorScope scope("jvp");
  Tensors duals;
  for (const Tensor& x : primals) {
    const Array& values = raw_values(x);
    // The derivatives of `x` itself could not follow a write to its dual, so they refuse one.
    const Array own = is_differentiated(values) ? prim::clone(values) : values.alias();
    mark_as_copy(own, values);
    duals.push_back(wrap_like(own, x));
  }
  return pushed_forward(function, duals, tangents, {});
}

autograd::JvpResult autograd::jvp(const std::function<Tensors(const Tensors&)>& function,
                                  const Tensors& inputs, const Tensors& vectors,
                                  bool create_graph) {
  refuse_in_trace("jvp", Escape::Gradient);
  const ErrorScope scope("jvp");
  const GradModeGuard recording(true);
  JvpResult result = pushed_forward(function, Variables(inputs, create_graph).tensors(), vectors,
                                    {.follows_grad_mode = true, .is_recorded = create_graph});
  for (Tensor& y : result.outputs) y = create_graph ? y : without_graph(y);
  return result;
}

func::GradientFunction func::grad(std::function<Tensor(const Tensors&)> function) {
  return [function = std::move(function)](const Tensors& inputs) {
    const Variables variables(inputs, is_grad_enabled());
    const GradModeGuard recording(true);
    const Tensor output = function(variables.tensors());
    const ErrorScope scope("grad");
    const bool is_tracked = variables.leads_outside(raw_values(output));
    // The tangents of an enclosing SparseJacobian flow in grad mode alone.
    Tensors grads = gradient_of_scalar(output, variables.tensors(),
                                       is_tracked || has_tangent(raw_values(output)));
    for (Tensor& gradient : grads) gradient = is_tracked ? gradient : without_graph(gradient);
    return grads;
  };
}

}  // namespace sievegrad
