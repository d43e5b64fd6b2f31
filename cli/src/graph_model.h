#pragma once

#include <sievegrad/nn/module.h>

#include "graph_data.h"

namespace sievegrad::cli {

struct Graph {
  Tensor adjacency;  ///< With self loops.
  Tensor features;
  std::int64_t classes = 0;
};

/// A classifier of nodes.
struct GraphModel {
  std::function<Tensor(bool training)> logits{};
  nn::NamedTensors decayed{};  ///< The parameters with an L2 penalty.
  nn::NamedTensors others{};
};

GraphModel make_gcn(const Graph& graph, std::vector<std::int64_t> widths);
GraphModel make_gat(const Graph& graph, const std::vector<std::int64_t>& widths);

}  // namespace sievegrad::cli
