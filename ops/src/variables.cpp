#include "variables.h"

#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/pull_back.h>

namespace sievegrad::detail {
namespace {

Tensors gradients_or_zeros(const Tensors& outputs, const Tensors& seeds, const Tensors& inputs,
                           bool create_graph) {
  Tensors grads = pull_back(outputs, seeds, inputs, create_graph);
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) grads[i] = zeros_like(inputs[i]);
  }
  return grads;
}

}  // namespace

Tensors pull_back(const Tensors& outputs, const Tensors& seeds, const Tensors& inputs,
                  bool create_graph) {
  Tensors tracked;
  autograd::GradOptions options{
      .retain_graph = true, .create_graph = create_graph, .allow_unused = true};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    tracked.push_back(outputs[i]);
    options.grad_outputs.push_back(seeds[i]);
  }
  return tracked.empty() ? Tensors(inputs.size()) : autograd::grad(tracked, inputs, options);
}

Variables::Variables(const Tensors& inputs, bool create_graph) : create_graph_(create_graph) {
  const GradModeGuard recording(true);
  for (const Tensor& x : inputs) {
    if (create_graph && x.requires_grad()) {
      tensors_.push_back(x.clone());
      continue;
    }
    // A trace must see the tensor being made.
    tensors_.push_back(
        (has_tangent(held_values(x)) ? without_graph(x) : x.detach()).requires_grad_());
    own_leaves_.push_back(edge_of(raw_values(tensors_.back())));
  }
}

bool Variables::leads_outside(const Array& y) const {
  return create_graph_ && reaches_other_leaf(edge_of(y), own_leaves_);
}

Tensors Variables::gradients(const Tensors& outputs, const Tensors& seeds,
                             bool create_graph) const {
  return gradients_or_zeros(outputs, seeds, tensors_, create_graph);
}

Tensors gradient_of_scalar(const Tensor& output, const Tensors& inputs, bool create_graph) {
  if (output.numel() != 1) {
    fail<ShapeError>("takes a function to one number, but its result has shape {}. Sum it.",
                     output.shape());
  }
  return gradients_or_zeros({output}, {Tensor()}, inputs, create_graph);
}

Tensor without_graph(const Tensor& x) { return wrap_like(without_graph(raw_values(x)), x); }

}  // namespace sievegrad::detail
