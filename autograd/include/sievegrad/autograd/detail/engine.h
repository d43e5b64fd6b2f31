#pragma once

#include <sievegrad/autograd/detail/graph.h>

namespace sievegrad::detail {

struct BackwardPass {
  std::vector<Edge> roots{};
  std::vector<Array> seeds{};  ///< One for each root.
  bool retain_graph = false;
  bool create_graph = false;
  /// If set, it is called after each node's `backward`, while the node still has what it saved.
  std::function<void(Node&, const Grads& output_grads, const Grads& input_grads)> after_node{};
  /// If there are any, `run_backward` takes gradients to these alone.
  std::vector<Edge> inputs{};
  /// If set, it is told what each hook was given, in a copy, and what it gave back.
  std::function<void(const Node&, const Array& given, const Array& returned)> after_hook{};
  /// Nodes that lead to no target, and that the pass therefore need not look behind.
  std::vector<const Node*> boundary{};
};

/// Adds to the gradient of every leaf that the roots depend on, or of those among the inputs.
void run_backward(const BackwardPass& pass);

/// The gradients at `targets`, undefined where the roots do not depend on one. No leaf changes, and
/// only the nodes between roots and targets run.
Grads run_grad(const BackwardPass& pass, const std::vector<Edge>& targets);

/// Whether a gradient from `root` could reach a leaf other than these.
bool reaches_other_leaf(const Edge& root, const std::vector<Edge>& leaves);

}  // namespace sievegrad::detail
