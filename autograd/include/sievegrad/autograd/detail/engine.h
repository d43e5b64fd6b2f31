#pragma once

#include <sievegrad/autograd/detail/graph.h>

namespace sievegrad::detail {

struct BackwardPass {
  std::vector<Edge> roots;
  std::vector<Array> seeds;  ///< One for each root.
  bool retain_graph = false;
  bool create_graph = false;
};

/// Adds to the gradient of every leaf that the roots depend on.
void run_backward(const BackwardPass& pass);

/// The gradients at `targets`, undefined where the roots do not depend on one. No leaf changes, and
/// only the nodes between roots and targets run.
Grads run_grad(const BackwardPass& pass, const std::vector<Edge>& targets);

}  // namespace sievegrad::detail
