#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/ops/autograd.h>
#include <sievegrad/ops/detail/autocasting.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparse/detail/product_observer.h>

namespace sievegrad {
namespace {

using namespace detail;

Edge tracked_edge(const Tensor& x, std::string_view role, std::size_t position) {
  if (!x.requires_grad()) {
    fail<AutogradError>(
        "{} {} does not require grad. Call requires_grad_() on the leaves before using them, and "
        "compute it outside no-grad mode.",
        role, position);
  }
  return gradient_site(x).edge;
}

Array seed_of(const Tensor& output, const Tensor& given) {
  const TensorType type(output, gradient_site(output).rows);
  if (given.defined()) return project_gradient(given, type, "the given gradient");
  if (output.numel() != 1) {
    fail<AutogradError>(
        "a tensor of shape {} needs a gradient of that shape. Pass one, or sum the tensor first.",
        output.shape());
  }
  if (type.present_rows) {
    return compute::full(type.present_rows->rows_shape(type.shape), 1, type.dtype, type.device);
  }
  return selected(mask_of(output),
                  compute::full(raw_values(output).shape(), 1, output.dtype(), output.device()));
}

BackwardPass plan_pass(const Tensors& outputs, const Tensors& seeds,
                       const BackwardOptions& options) {
  if (!seeds.empty() && seeds.size() != outputs.size()) {
    fail<ValueError>("received {} gradients for {} outputs.", seeds.size(), outputs.size());
  }
  BackwardPass pass;
  pass.create_graph = options.create_graph;
  pass.retain_graph = options.retain_graph.value_or(options.create_graph);
  const GradModeGuard mode(options.create_graph);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    pass.roots.push_back(tracked_edge(outputs[i], "output", i));
    const Array seed = seed_of(outputs[i], seeds.empty() ? Tensor() : seeds[i]);
    pass.seeds.push_back(options.create_graph ? seed : without_graph(seed));
  }
  return pass;
}

}  // namespace

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  autograd::backward({*this}, {gradient}, options);
}

void autograd::backward(const Tensors& tensors, const Tensors& grad_tensors,
                        const BackwardOptions& options, const Tensors& inputs) {
  refuse_in_trace("backward", Escape::Gradient);
  const WithoutAutocast as_in_forward;
  const ErrorScope scope("backward");
  BackwardPass pass = plan_pass(tensors, grad_tensors, options);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    pass.inputs.push_back(tracked_edge(inputs[i], "input", i));
    inputs[i].retain_grad();
  }
  run_observed_backward(std::move(pass));
}

Tensors autograd::grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options) {
  refuse_in_trace("grad", Escape::Gradient);
  const WithoutAutocast as_in_forward;
  const ErrorScope scope("grad");
  std::vector<Edge> targets;
  std::vector<TensorType> types;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    targets.push_back(tracked_edge(inputs[i], "input", i));
    types.emplace_back(inputs[i], gradient_site(inputs[i]).rows);
  }
  Grads found = run_grad(
      plan_pass(outputs, options.grad_outputs, {options.retain_graph, options.create_graph}),
      targets);
  const GradModeGuard mode(options.create_graph);
  Tensors grads(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const Array values = std::move(found[i].values); values.defined()) {
      // Callers write to gradients, so none may be a seed, another input's, or a broadcast.
      const bool is_ours = values.is_unshared() && values.is_contiguous();
      grads[i] = types[i].holding(is_ours ? values : prim::clone(values), found[i].rows);
    } else if (!options.allow_unused) {
      fail<AutogradError>(
          "the outputs do not depend on input {}. Set allow_unused to get an undefined gradient.",
          i);
    }
  }
  return grads;
}

}  // namespace sievegrad
