// The graph attention network of Veličković et al. (2018).

#include <sievegrad/sievegrad.h>

#include "graph_model.h"

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;

constexpr double dropped = 0.6;

class AttentionLayer {
 public:
  AttentionLayer(Int inputs, Int heads, Int width, Device device) {
    const TensorOptions options{.device = device, .requires_grad = true};
    weight_ = nn::init::xavier_uniform_(empty({inputs, heads * width}, options));
    own_ = nn::init::xavier_uniform_(empty({heads, width}, options));
    neighbour_ = nn::init::xavier_uniform_(empty({heads, width}, options));
    bias_ = zeros(heads * width, options);
  }

  nn::NamedTensors parameters() const {
    return {{"weight", weight_}, {"own", own_}, {"neighbour", neighbour_}, {"bias", bias_}};
  }

  /// `edges` is a masked tensor of zeros, present at each edge.
  Tensor operator()(const Tensor& edges, const Tensor& x, bool training) const {
    const Tensor projected = matmul(dropout(x, dropped, training), weight_);
    const Tensor by_head = reshape(projected, {x.size(0), own_.size(0), own_.size(1)});
    const Tensor own_scores = sum(by_head * own_, 2);
    const Tensor neighbour_scores = sum(by_head * neighbour_, 2);
    Tensors heads;
    for (Int head = 0; head < own_.size(0); ++head) {
      const Tensor scores =
          edges + narrow(own_scores, 1, head, 1) + select(neighbour_scores, 1, head);
      const Tensor weights = dropout(softmax(leaky_relu(scores, 0.2), 1), dropped, training);
      heads.push_back(matmul(weights.get_data(), select(by_head, 1, head)));
    }
    return cat(heads, 1) + bias_;
  }

 private:
  Tensor weight_;
  Tensor own_;
  Tensor neighbour_;
  Tensor bias_;
};

Tensor elu(const Tensor& x) { return relu(x) + expm1(clamp(x, {}, 0)); }

}  // namespace

GraphModel make_gat(const Graph& graph, const std::vector<std::int64_t>& widths) {
  constexpr Int heads = 8;
  const Device device = graph.features.device();
  std::vector<AttentionLayer> layers;
  layers.reserve(widths.size() + 1);
  Int inputs = graph.features.size(1);
  for (const Int width : widths) {
    layers.emplace_back(std::exchange(inputs, heads * width), heads, width, device);
  }
  layers.emplace_back(inputs, 1, graph.classes, device);
  GraphModel model;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    for (const auto& [name, parameter] : layers[i].parameters()) {
      model.decayed.emplace_back(name + std::to_string(i), parameter);
    }
  }
  const Tensor edges = masked::masked_tensor(zeros_like(graph.adjacency), graph.adjacency != 0);
  model.logits = [=, features = graph.features](bool training) {
    Tensor x = features;
    for (std::size_t i = 0; i < layers.size(); ++i)
      x = layers[i](edges, i == 0 ? x : elu(x), training);
    return x;
  };
  return model;
}

}  // namespace sievegrad::cli
