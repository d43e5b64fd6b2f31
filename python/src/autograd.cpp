#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/masked/detail/packed.h>

#include "bindings.h"
#include "callbacks.h"

namespace sievegrad::python {
namespace {

py::cpp_function register_hook(X x, const py::function& hook) {
  const auto callback = std::make_shared<Callback>(hook);
  HookHandle handle = x.register_hook([callback](X gradient) {
    const Relocked locked;
    return returned_tensor(callback->callable()(gradient), "a hook");
  });
  callback->held_by_last_hook_of(x);
  return {[handle]() mutable { handle.remove(); }};
}

/// `p.data -= step` assigns the tensor's own memory back, and `p.data = q` keeps a fitting
/// gradient.
void set_data(X x, X data) {
  detail::refuse_in_trace("data", detail::Escape::Unrecorded);
  wait_for_other_threads();
  const bool same_type = detail::pattern_of(x) == detail::pattern_of(data) &&
                         detail::mask_of(x).impl() == detail::mask_of(data).impl() &&
                         detail::placeholder_shape(x) == detail::placeholder_shape(data) &&
                         x.dtype() == data.dtype() && x.device() == data.device();
  const detail::Array& old = detail::raw_values(x);
  const detail::Array& given = detail::raw_values(data);
  if (same_type && old.view().data == given.view().data && old.strides() == given.strides()) return;
  const Tensor gradient = same_type ? x.grad() : Tensor();
  x.set_data(data);
  x.set_grad(gradient);
}

Self set_requires_grad(const Self& self, bool enabled) {
  if (enabled != self.tensor.requires_grad()) wait_for_other_threads();
  self.tensor.requires_grad_(enabled);
  return self;
}

/// The `autograd.Node` of a step, or None. Its inputs are made when they are asked for.
py::object node_object(const std::shared_ptr<detail::Node>& node) {
  if (!node) return py::none();
  const py::cpp_function inputs([node] {
    py::list edges;
    for (const detail::Edge& edge : node->inputs)
      edges.append(py::make_tuple(node_object(edge.node), edge.output));
    return py::tuple(edges);
  });
  return package_object("autograd._graph", "Node")(
      node->name(), reinterpret_cast<std::uintptr_t>(node.get()), inputs);
}

/// `forward(needs)` gives the outputs and the saved tensors; `backward(saved, grads, needs)` gives
/// a gradient for each input. `jvp` is called likewise, before this returns or never.
Tensors apply_function(const std::string& name, const Tensors& inputs, const py::function& forward,
                       const py::function& backward, const std::optional<py::function>& jvp) {
  const auto callback = std::make_shared<Callback>(backward);
  const auto needs = [count = inputs.size()](const autograd::Context& context) {
    std::vector<bool> needed(count);
    for (std::size_t i = 0; i < count; ++i) needed[i] = context.needs_input_grad(i);
    return needed;
  };
  autograd::Function function{
      name,
      [&](autograd::Context& context, const Tensors&) {
        const py::tuple results = forward(needs(context));
        context.save_for_backward(returned_tensors(results[1], "save_for_backward"));
        return returned_tensors(results[0], "forward");
      },
      [callback, needs](const autograd::Context& context, const Tensors& grads) {
        const Relocked locked;
        return returned_tensors(
            callback->callable()(context.saved_tensors(), grads, needs(context)), "backward");
      }};
  if (jvp) {
    function.jvp = [&](const autograd::Context& context, const Tensors& tangents) {
      return returned_tensors((*jvp)(context.saved_tensors(), tangents), "jvp");
    };
  }
  Tensors outputs = function(inputs);
  const auto tracked =
      std::find_if(outputs.begin(), outputs.end(), std::mem_fn(&Tensor::requires_grad));
  if (tracked != outputs.end()) callback->held_by_origin_of(*tracked);
  return outputs;
}

}  // namespace

void bind_autograd(Binder& b) {
  b.property("is_leaf", as_function<&Tensor::is_leaf>, "False for a recorded result.");
  b.property(
      "grad_fn",
      +[](X x) { return node_object(x.is_leaf() ? nullptr : detail::gradient_site(x).edge.node); },
      "The recorded step that made it, with `name()` and `next_functions`; None for a leaf.");
  b.property("retains_grad", as_function<&Tensor::retains_grad>,
             "Whether it keeps its gradient though it is no leaf.");
  b.method("retain_grad", as_function<&Tensor::retain_grad>,
           "Makes a result keep the sum of its gradients in `grad`, as a leaf does.");
  b.settable_property("requires_grad", as_function<&Tensor::requires_grad>,
                      "Whether gradients reach it.",
                      [](const Self& self, bool enabled) { set_requires_grad(self, enabled); });
  b.settable_property(
      "grad", +[](X x) { return std::optional(x.grad()); },
      "A leaf's gradient, in its layout and on its pattern; None until backward reaches it.",
      [](X x, MaybeTensor gradient) { x.set_grad(gradient); });
  b.settable_property(
      "data", as_function<&Tensor::detach>,
      "The same memory outside the graph. Assigning replaces a leaf's values and pattern.",
      set_data);
  b.method("requires_grad_", set_requires_grad, "Makes a leaf collect gradients, or stop.",
           "requires_grad"_a = true);

  b.function("is_grad_enabled", is_grad_enabled, "Whether this thread records operations.");
  b.internal("_set_grad_enabled", set_grad_enabled, "mode"_a);
  b.internal("_register_hook", register_hook, "tensor"_a, "hook"_a);
  b.internal("_apply_function", apply_function, "name"_a, "inputs"_a, "forward"_a, "backward"_a,
             "jvp"_a);
  b.internal(
      "_backward",
      [](const Tensors& outputs, const MaybeTensors& seeds, std::optional<bool> retain, bool create,
         const Tensors& inputs) {
        const Unlocked unlocked;
        autograd::backward(outputs, Tensors(seeds.begin(), seeds.end()), {retain, create}, inputs);
      },
      "outputs"_a, "seeds"_a, "retain_graph"_a, "create_graph"_a, "inputs"_a);
  b.internal(
      "_grad",
      [](const Tensors& outputs, const Tensors& inputs, const MaybeTensors& seeds,
         std::optional<bool> retain, bool create, bool allow_unused) {
        const Unlocked unlocked;
        return autograd::grad(outputs, inputs,
                              {Tensors(seeds.begin(), seeds.end()), retain, create, allow_unused});
      },
      "outputs"_a, "inputs"_a, "seeds"_a, "retain_graph"_a, "create_graph"_a, "allow_unused"_a);
}

}  // namespace sievegrad::python
