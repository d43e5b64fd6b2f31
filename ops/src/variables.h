#pragma once

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/ops/autograd.h>

namespace sievegrad::detail {

/// What a function is differentiated in: tensors with the values and tangents of the inputs, which
/// require grad. Each has a place of its own in the graph, even if an input is given twice.
class Variables {
 public:
  /// With `create_graph`, gradients go on to the inputs that require grad.
  Variables(const Tensors& inputs, bool create_graph);

  const Tensors& tensors() const { return tensors_; }
  /// Whether the caller wants a graph for `y`, and has leaves of its own that `y` depends on.
  bool leads_outside(const Array& y) const;
  /// The gradients for `seeds`, with zeros for what the outputs do not depend on.
  Tensors gradients(const Tensors& outputs, const Tensors& seeds, bool create_graph) const;

 private:
  Tensors tensors_;
  std::vector<Edge> own_leaves_;
  bool create_graph_;
};

/// The gradient of an `output` of one element, with zeros for the inputs that it does not depend
/// on.
Tensors gradient_of_scalar(const Tensor& output, const Tensors& inputs, bool create_graph);

/// The same tensor with its tangents, outside the graph.
Tensor without_graph(const Tensor& x);

}  // namespace sievegrad::detail
