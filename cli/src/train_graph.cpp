// Trains on the whole graph at each step.

#include <sievegrad/sievegrad.h>

#include "graph_model.h"
#include "train.h"

namespace sievegrad::cli {
namespace {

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
  const Graph graph{(data.adjacency + self_loops).to_sparse(settings.layout),
                    row_normalised(data.features).to_sparse(settings.layout), data.classes};
  const GraphModel model =
      settings.model == "gat" ? make_gat(graph, settings.hidden) : make_gcn(graph, settings.hidden);
  Task task(
      {data.train.numbers, data.train.labels},
      {.batch_size = data.train.labels.size(0), .communicator = settings.ranks.communicator()});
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
  task.epochs_between_tests = std::max<std::int64_t>(settings.epochs / 10, 1);
  task.data = {data.adjacency, data.features, data.train.numbers, data.train.labels};
  task.sparse_input = graph.adjacency;
  return task;
}

}  // namespace sievegrad::cli
