#pragma once

#include <sievegrad/ops/autograd.h>

#include "graph_data.h"

namespace sievegrad::cli {

struct Graph {
  Tensor adjacency;  ///< With self loops.
  Tensor features;
  std::int64_t classes = 0;
};

/// A classifier of nodes, with its own defaults for training.
struct GraphModel {
  std::function<Tensor(bool training)> logits{};
  Tensors decayed{};  ///< The parameters with an L2 penalty.
  Tensors others{};
  double lr = 0;
  std::int64_t epochs = 0;
};

// Without `widths`, a model has its usual hidden layer.
GraphModel make_gcn(const Graph& graph, std::vector<std::int64_t> widths);
GraphModel make_gat(const Graph& graph, std::vector<std::int64_t> widths);

}  // namespace sievegrad::cli
