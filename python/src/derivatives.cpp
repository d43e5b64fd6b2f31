// Derivatives of whole functions. Each calls Python back on this thread, but for `checkpoint`.

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/nn/detail/substitution.h>
#include <sievegrad/ops/detail/coloured_jacobian.h>

#include "bindings.h"
#include "callbacks.h"

namespace sievegrad::python {
namespace {

auto to_tensors(const py::function& function) {
  return [&function](const Tensors& at) { return returned_tensors(function(at), "func"); };
}

auto to_tensor(const py::function& function) {
  return [&function](const auto& at) {
    Tensor result = returned_tensor(function(at), "func");
    if (!result.defined()) throw py::type_error("func returned None, but must return a Tensor.");
    return result;
  };
}

/// Its `at`, `pattern` and `colours`.
std::tuple<py::cpp_function, py::cpp_function, py::cpp_function> coloured_jacobian(
    const py::function& function, X x, bool is_hessian) {
  const auto held = std::make_shared<detail::ColouredJacobian>(to_tensor(function), x, is_hessian);
  return {py::cpp_function(
              [held](const py::function& same, X at) { return held->at(to_tensor(same), at); }),
          py::cpp_function([held] { return held->pattern(); }),
          py::cpp_function([held] { return held->colours(); })};
}

Tensors checkpointed(const py::function& function, const Tensors& inputs) {
  return autograd::checkpoint(
      [held = shared_reference(function)](const Tensors& at) {
        const Relocked locked;
        return returned_tensors((*held)(at), "function");
      },
      inputs);
}

}  // namespace

void bind_derivatives(Binder& b) {
  using Callable = const py::function&;
  b.internal("_jacobian", [](Callable f, const Tensors& inputs, bool create_graph, Layout layout) {
    return autograd::jacobian(to_tensors(f), inputs, create_graph, layout);
  });
  b.internal("_hessian", [](Callable f, const Tensors& inputs, bool create_graph, Layout layout) {
    return autograd::hessian(to_tensor(f), inputs, create_graph, layout);
  });
  b.internal("_hvp", [](Callable f, const Tensors& inputs, const Tensors& v, bool create_graph) {
    return autograd::hvp(to_tensor(f), inputs, v, create_graph);
  });
  b.internal("_functional_jvp",
             [](Callable f, const Tensors& inputs, const Tensors& v, bool create_graph) {
               auto [outputs, tangents] = autograd::jvp(to_tensors(f), inputs, v, create_graph);
               return std::pair(outputs, tangents);
             });
  b.internal("_jvp", [](Callable f, const Tensors& primals, const Tensors& directions) {
    auto [outputs, tangents] = func::jvp(to_tensors(f), primals, directions);
    return std::pair(outputs, tangents);
  });
  b.internal("_gradient",
             [](Callable f, const Tensors& inputs) { return func::grad(to_tensor(f))(inputs); });
  b.internal("_substituted",
             [](Callable call, const nn::NamedTensors& own, const nn::StateDict& given) {
               wait_for_other_threads();
               const detail::Substitution meanwhile(own, given);
               return call();
             });
  b.internal("_coloured_jacobian", coloured_jacobian);
  b.internal("_checkpoint", checkpointed);
  b.internal("_refuse_tangent", [](X x, const std::string& name, const std::string& way_out) {
    if (!detail::has_tangent(detail::held_values(x))) return;
    const detail::ErrorScope scope(name);
    detail::fail<AutogradError>("the tensor's tangent would be lost. {}", way_out);
  });
  b.internal("_is_in_forward_mode", detail::is_any_level_open);
}

}  // namespace sievegrad::python
