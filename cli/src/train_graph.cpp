// Trains on the whole graph at each step.

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include "graph_model.h"
#include "progress.h"
#include "train.h"

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;

Tensor row_normalised(const Tensor& features) {
  const Tensor totals = sum(abs(features), 1, true);
  return features / where(totals == 0, 1, totals);
}

Tensor logits_of(const GraphModel& model, const Nodes& nodes, bool training) {
  return index_select(model.logits(training), 0, nodes.numbers);
}

double accuracy(const GraphModel& model, const Nodes& nodes) {
  const NoGradGuard no_grad;
  const Tensor logits = logits_of(model, nodes, false);
  check_loss(cross_entropy(logits, nodes.labels).item(), [] { return "on the test nodes"; });
  return mean((argmax(logits, 1) == nodes.labels).to(float64)).item();
}

}  // namespace

void train_graph(const TrainSettings& settings, const Console& console, TrainResult& result) {
  if (!settings.data) {
    throw ValueError("--model " + settings.model +
                     " needs --data: a folder with adjacency.mtx, features.mtx, labels.txt, "
                     "train.txt and test.txt.");
  }
  if (settings.batch || settings.sparsity.value_or(0) != 0 || settings.rewire != "none") {
    throw ValueError("--model " + settings.model +
                     " has dense weights and no batches. Drop --batch, --sparsity and --rewire.");
  }
  const GraphData data = read_graph_data(*settings.data, result.device);
  const Layout layout = layout_named(settings.layout);
  const Tensor self_loops =
      sparse::eye(data.adjacency.size(0), sparse_csr, {.device = result.device});
  const Graph graph{(data.adjacency + self_loops).to_sparse(layout),
                    row_normalised(data.features).to_sparse(layout), data.classes};
  const GraphModel model = (settings.model == "gat" ? make_gat : make_gcn)(graph, settings.hidden);
  optim::Adam optimizer(model.decayed,
                        {.lr = settings.lr.value_or(model.lr), .weight_decay = 5e-4});
  if (!model.others.empty()) optimizer.add_param_group(model.others, {.weight_decay = 0});

  const Int epochs = settings.epochs.value_or(model.epochs);
  const Int between_reports = std::max<Int>(epochs / 10, 1);
  Progress progress(console, epochs, 1);
  double seconds = 0;
  for (Int epoch = 1; epoch <= epochs; ++epoch) {
    seconds += timed(result, [&] {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(logits_of(model, data.train, true), data.train.labels);
      check_loss(result.losses.emplace_back(loss.item()),
                 [&] { return fmt::format("in epoch {}", epoch); });
      loss.backward();
      optimizer.step();
    });
    if (epoch % between_reports != 0 && epoch != epochs) continue;
    result.test_accuracy = accuracy(model, data.test);
    progress.epoch(epoch, result.losses.back(), result.test_accuracy, std::exchange(seconds, 0));
  }
  count_memory(model.decayed, optimizer, result);
  count_memory(model.others, optimizer, result);
}

}  // namespace sievegrad::cli
