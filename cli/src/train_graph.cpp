// The classifiers of a graph's nodes, which train on the whole graph at each step.

#include <sievegrad/sievegrad.h>

#include "graph_data.h"
#include "train.h"

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;

/// A classifier of nodes.
struct GraphModel {
  std::function<Tensor(bool training)> logits{};
  nn::NamedTensors decayed{};  ///< The parameters with an L2 penalty.
  nn::NamedTensors others{};
};

/// The graph convolutional network of Kipf and Welling (2017).
GraphModel make_gcn(const GraphData& graph, std::vector<Int> widths) {
  widths.push_back(graph.classes);
  const TensorOptions options{.device = graph.features.device(), .requires_grad = true};
  GraphModel model;
  Tensors weights;
  Tensors biases;
  Int inputs = graph.features.size(1);
  for (const Int width : widths) {
    const std::string number = std::to_string(weights.size());
    weights.push_back(nn::init::xavier_uniform_(empty({inputs, width}, options)));
    biases.push_back(zeros(width, options));
    (weights.size() == 1 ? model.decayed : model.others)
        .emplace_back("weight" + number, weights.back());
    model.others.emplace_back("bias" + number, biases.back());
    inputs = width;
  }
  const Tensor scale = rsqrt(sum(graph.adjacency, 1));
  const Tensor propagation = graph.adjacency * unsqueeze(scale, 1) * scale;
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

/// The graph attention network of Veličković et al. (2018).
GraphModel make_gat(const GraphData& graph, const std::vector<Int>& widths) {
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

Tensor row_normalised(const Tensor& features) {
  const Tensor totals = sum(abs(features), 1, true);
  return features / where(totals == 0, 1, totals);
}

}  // namespace

Task graph_task(const TrainSettings& settings) {
  const GraphData data = read_graph_data(settings.data, settings.device);
  // A loop that the file lists already is not added a second time.
  const Tensor self_loops =
      sparse::eye(data.adjacency.size(0), sparse_csr, {.device = settings.device})
          .with_values((diagonal(data.adjacency).to_dense() == 0).to(float32));
  GraphData graph = data;
  graph.adjacency = (data.adjacency + self_loops).to_sparse(settings.layout);
  graph.features = row_normalised(data.features).to_sparse(settings.layout);
  const GraphModel model =
      settings.model == "gat" ? make_gat(graph, settings.hidden) : make_gcn(graph, settings.hidden);
  Task task({data.train.numbers, data.train.labels},
            {.batch_size = data.train.labels.size(0), .communicator = settings.ranks.communicator});
  task.model = std::make_shared<nn::Module>();
  const auto registered = [&](const nn::NamedTensors& named) {
    Tensors parameters;
    for (const auto& [name, parameter] : named) {
      parameters.push_back(task.model->register_parameter(name, parameter));
    }
    return parameters;
  };
  task.optimizer = std::make_unique<optim::Adam>(
      registered(model.decayed), optim::AdamOptions{.lr = settings.lr, .weight_decay = 5e-4});
  if (!model.others.empty()) {
    task.optimizer->add_param_group(registered(model.others), {.weight_decay = 0});
  }
  task.logits = [model](const Tensor& nodes) { return index_select(model.logits(true), 0, nodes); };
  task.accuracy = [model, nodes = data.test] {
    return count_right(index_select(model.logits(false), 0, nodes.numbers), nodes.labels) /
           static_cast<double>(nodes.labels.size(0));
  };
  task.epochs_between_tests = std::max<Int>(settings.epochs / 10, 1);
  task.data = {data.adjacency, data.features, data.train.numbers, data.train.labels};
  task.sparse_input = graph.adjacency;
  return task;
}

}  // namespace sievegrad::cli
