// The graph convolutional network of Kipf and Welling (2017), on the whole graph at each step.

#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include "graph_data.h"
#include "progress.h"
#include "train.h"

namespace sievegrad::cli {
namespace {

using Int = std::int64_t;

/// D^-1/2 (A + I) D^-1/2, where D has the row sums of A + I.
Tensor propagation_matrix(const Tensor& adjacency) {
  const Tensor looped =
      adjacency + sparse::eye(adjacency.size(0), sparse_csr, {.device = adjacency.device()});
  const Tensor scale = rsqrt(sum(looped, 1));
  return looped * unsqueeze(scale, 1) * scale;
}

Tensor row_normalised(const Tensor& features) {
  const Tensor totals = sum(abs(features), 1, true);
  return features / where(totals == 0, 1, totals);
}

class Gcn {
 public:
  Gcn(const GraphData& data, std::vector<Int> widths, Layout layout)
      : propagation_(propagation_matrix(data.adjacency).to_sparse(layout)),
        features_(row_normalised(data.features).to_sparse(layout)) {
    const TensorOptions options{.device = features_.device(), .requires_grad = true};
    widths.push_back(data.classes);
    Int inputs = features_.size(1);
    for (const Int width : widths) {
      weights.push_back(nn::init::xavier_uniform_(empty({inputs, width}, options)));
      biases.push_back(zeros(width, options));
      inputs = width;
    }
  }

  Tensor logits(const Nodes& nodes, bool training) const {
    Tensor x = features_;
    for (std::size_t layer = 0; layer < weights.size(); ++layer) {
      x = dropout(layer == 0 ? x : relu(x), 0.5, training);
      x = matmul(propagation_, matmul(x, weights[layer])) + biases[layer];
    }
    return index_select(x, 0, nodes.numbers);
  }

  Tensors weights;
  Tensors biases;

 private:
  Tensor propagation_;
  Tensor features_;
};

double accuracy(const Gcn& model, const Nodes& nodes) {
  const NoGradGuard no_grad;
  const Tensor logits = model.logits(nodes, false);
  check_loss(cross_entropy(logits, nodes.labels).item(), [] { return "on the test nodes"; });
  return mean((argmax(logits, 1) == nodes.labels).to(float64)).item();
}

}  // namespace

void train_gcn(const TrainSettings& settings, const Console& console, TrainResult& result) {
  if (!settings.data) {
    throw ValueError(
        "--model gcn needs --data: a folder with adjacency.mtx, features.mtx, labels.txt, "
        "train.txt "
        "and test.txt.");
  }
  if (settings.batch || settings.sparsity.value_or(0) != 0 || settings.rewire != "none") {
    throw ValueError(
        "--model gcn has dense weights and no batches. Drop --batch, --sparsity and --rewire.");
  }
  const GraphData data = read_graph_data(*settings.data, result.device);
  const Gcn model(data, settings.hidden.empty() ? std::vector<Int>{16} : settings.hidden,
                  layout_named(settings.layout));
  Tensors parameters = model.biases;
  parameters.insert(parameters.end(), model.weights.begin() + 1, model.weights.end());
  optim::Adam optimizer(parameters, {.lr = settings.lr.value_or(0.01)});
  optimizer.add_param_group({model.weights[0]}, {.weight_decay = 5e-4});
  parameters.push_back(model.weights[0]);

  const Int epochs = settings.epochs.value_or(200);
  const Int between_reports = std::max<Int>(epochs / 10, 1);
  Progress progress(console, epochs, 1);
  double seconds = 0;
  for (Int epoch = 1; epoch <= epochs; ++epoch) {
    seconds += timed(result, [&] {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model.logits(data.train, true), data.train.labels);
      check_loss(result.losses.emplace_back(loss.item()),
                 [&] { return fmt::format("in epoch {}", epoch); });
      loss.backward();
      optimizer.step();
    });
    if (epoch % between_reports != 0 && epoch != epochs) continue;
    result.test_accuracy = accuracy(model, data.test);
    progress.epoch(epoch, result.losses.back(), result.test_accuracy, std::exchange(seconds, 0));
  }
  count_memory(parameters, optimizer, result);
}

}  // namespace sievegrad::cli
