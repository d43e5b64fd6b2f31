#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/ops/autograd.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/shaping.h>

namespace sievegrad::autograd {

using namespace detail;

namespace {

/// Variables of their own, even for a tensor that is given twice.
Tensors as_variables(const Tensors& inputs, bool create_graph) {
  Tensors variables;
  for (const Tensor& x : inputs) {
    variables.push_back(create_graph && x.requires_grad() ? x.clone()
                                                          : x.detach().requires_grad_());
  }
  return variables;
}

/// With zeros for what the outputs do not depend on.
Tensors gradients(const Tensors& outputs, const Tensors& seeds, const Tensors& variables,
                  bool create_graph) {
  Tensors tracked;
  GradOptions options{.retain_graph = true, .create_graph = create_graph, .allow_unused = true};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    tracked.push_back(outputs[i]);
    options.grad_outputs.push_back(seeds[i]);
  }
  Tensors grads = tracked.empty() ? Tensors(variables.size()) : grad(tracked, variables, options);
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) grads[i] = zeros_like(variables[i]);
  }
  return grads;
}

Shape variables_shape(const Tensor& x) { return x.is_sparse() ? value_count(x) : x.shape(); }

}  // namespace

std::vector<Tensors> jacobian(const std::function<Tensors(const Tensors&)>& function,
                              const Tensors& inputs, bool create_graph) {
  const GradModeGuard recording(true);
  const Tensors variables = as_variables(inputs, create_graph);
  const Tensors outputs = function(variables);
  const ErrorScope scope("jacobian");
  std::vector<Tensors> blocks;
  for (const Tensor& output : outputs) {
    const Tensor flat = output.get_data().flat_values();
    const Tensor positions = arange(flat.numel(), {.device = flat.device()});
    std::vector<Tensors> rows(variables.size());
    for (Int k = 0; k < flat.numel(); ++k) {
      const Tensors grads =
          gradients({flat}, {(positions == k).to(flat.dtype())}, variables, create_graph);
      for (std::size_t i = 0; i < rows.size(); ++i)
        rows[i].push_back(grads[i].get_data().flat_values());
    }
    Tensors& own = blocks.emplace_back();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Shape shape = joined(variables_shape(output), variables_shape(inputs[i]));
      own.push_back(rows[i].empty() ? zeros(shape, {inputs[i].dtype(), inputs[i].device()})
                                    : reshape(cat(rows[i]), shape));
    }
  }
  return blocks;
}

HvpResult hvp(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& vectors, bool create_graph) {
  const GradModeGuard recording(true);
  const Tensors variables = as_variables(inputs, create_graph);
  const Tensor output = function(variables);
  const ErrorScope scope("hvp");
  if (output.numel() != 1 || vectors.size() != inputs.size()) {
    fail<ShapeError>("takes a function to one number and {} vectors, but received shape {} and {}.",
                     inputs.size(), output.shape(), vectors.size());
  }
  const Tensors slopes = gradients({output}, {ones_like(output)}, variables, true);
  return {create_graph ? output : output.detach(),
          gradients(slopes, vectors, variables, create_graph)};
}

}  // namespace sievegrad::autograd
