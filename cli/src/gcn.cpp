// The graph convolutional network of Kipf and Welling (2017).

#include <sievegrad/sievegrad.h>

#include "graph_model.h"

namespace sievegrad::cli {

GraphModel make_gcn(const Graph& graph, std::vector<std::int64_t> widths) {
  widths.push_back(graph.classes);
  const TensorOptions options{.device = graph.features.device(), .requires_grad = true};
  Tensors weights;
  Tensors biases;
  std::int64_t inputs = graph.features.size(1);
  for (const std::int64_t width : widths) {
    weights.push_back(nn::init::xavier_uniform_(empty({inputs, width}, options)));
    biases.push_back(zeros(width, options));
    inputs = width;
  }
  const Tensor scale = rsqrt(sum(graph.adjacency, 1));
  const Tensor propagation = graph.adjacency * unsqueeze(scale, 1) * scale;
  GraphModel model;
  for (std::size_t layer = 0; layer < weights.size(); ++layer) {
    const std::string number = std::to_string(layer);
    (layer == 0 ? model.decayed : model.others).emplace_back("weight" + number, weights[layer]);
    model.others.emplace_back("bias" + number, biases[layer]);
  }
  model.logits = [=, features = graph.features](bool training) {
    Tensor x = features;
    for (std::size_t layer = 0; layer < weights.size(); ++layer) {
      x = dropout(layer == 0 ? x : relu(x), 0.5, training);
      x = matmul(propagation, matmul(x, weights[layer])) + biases[layer];
    }
    return x;
  };
  return model;
}

}  // namespace sievegrad::cli
