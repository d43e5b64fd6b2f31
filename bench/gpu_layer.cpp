// Times a float32 layer step through the public API beside cuSPARSE and cuBLAS, and prints JSON.
// Block and 2:4 steps in float16 are timed beside the dense one. gpu_layer.py adds PyTorch and
// makes the table.

#include <sievegrad/sievegrad.h>

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "gpu_peers.h"

namespace sievegrad::bench {
namespace {

using Int = std::int64_t;
constexpr Device gpu(DeviceType::Cuda);
constexpr Int features = 4096;
constexpr Int batch = 1024;

struct Layer {
  Layer(const Tensor& matrix, Int examples)
      : weight(matrix.requires_grad_()),
        x(randn({examples, weight.size(1)},
                {.dtype = weight.dtype(), .device = gpu, .requires_grad = true})),
        dy(randn({examples, weight.size(0)}, {.dtype = weight.dtype(), .device = gpu})) {}

  /// y, dx and dW, with every allocation and change of layout.
  Tensors step() const {
    const Tensor y = linear(x, weight);
    const Tensors grads = autograd::grad({y}, {x, weight}, {.grad_outputs = {dy}});
    return {y, grads[0], grads[1]};
  }

  double milliseconds() const {
    return gpu_milliseconds([this] { step(); });
  }

  LayerData on_host() const {
    return {weight.size(0),
            x.size(0),
            weight.crow_indices().to_vector<std::int32_t>(),
            weight.col_indices().to_vector<std::int32_t>(),
            weight.values().to_vector<float>(),
            x.to_vector<float>(),
            dy.to_vector<float>()};
  }

  Tensor weight, x, dy;
};

Layer uniform_layer(double sparsity) {
  return {sparse::random({features, features}, 1 - sparsity, {.device = gpu}), batch};
}

/// A graph with power-law degrees, whose longest rows hold tens of thousands of entries. As in a
/// graph network, each node's features lie together.
Layer graph_layer() {
  constexpr Int nodes = 200'000;
  std::mt19937 random(1);
  std::vector<Int> offsets{0};
  std::vector<Int> columns;
  for (Int node = 0; node < nodes; ++node) {
    const double rank = static_cast<double>(1 + node * 7919 % nodes) / nodes;
    for (auto degree = static_cast<Int>(2.5 * std::pow(rank, -0.8)); degree > 0; --degree) {
      columns.push_back(static_cast<Int>(random() % nodes));
    }
    offsets.push_back(std::ssize(columns));
  }
  const Tensor matrix =
      sparse_csr_tensor(tensor(offsets), tensor(columns), randn(offsets.back()), {nodes, nodes});
  Layer layer(matrix.to(gpu), 64);
  layer.x = layer.x.detach().t().contiguous().t().requires_grad_();
  layer.dy = layer.dy.t().contiguous().t();
  return layer;
}

void require_agreement(const Tensor& ours, const std::vector<float>& theirs,
                       double tolerance = 1e-5) {
  const std::vector<float> mine = ours.to_vector<float>();
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < mine.size(); ++i) {
    error += std::pow(mine[i] - theirs[i], 2);
    norm += std::pow(theirs[i], 2);
  }
  if (!(std::sqrt(error / norm) < tolerance)) throw Error("our result differs from the peer's.");
}

nlohmann::json beside_cusparse(const Layer& layer) {
  LayerResults theirs;
  const PeerTiming cusparse = time_cusparse(layer.on_host(), theirs);
  const Tensors ours = layer.step();
  require_agreement(ours[0], theirs.y);
  require_agreement(ours[1], theirs.dx);
  require_agreement(ours[2].values(), theirs.dvalues);
  return {{"sievegrad", layer.milliseconds()},
          {"cusparse", cusparse.milliseconds},
          {"cusparse_choices", cusparse.choices}};
}

/// The least sparsity, to within a percent, at which our step is quicker than `dense_milliseconds`.
double break_even(double dense_milliseconds) {
  double slower = 0;
  double quicker = 1;
  while (quicker - slower > 0.01) {
    const double middle = (slower + quicker) / 2;
    (uniform_layer(middle).milliseconds() < dense_milliseconds ? quicker : slower) = middle;
  }
  return quicker;
}

/// Steps on tensor cores, each beside the dense step of the same matrix, which is cuBLAS's.
nlohmann::json structured_steps() {
  nlohmann::json rows;
  const auto add = [&](const std::string& name, double sparsity,
                       const sparsity::PruneOptions& options) {
    const Tensor drawn = randn({features, features}, {.dtype = float16, .device = gpu});
    const Layer layer(sparsity::prune(drawn, sparsity, options), batch);
    Layer dense = layer;
    dense.weight = layer.weight.detach().to_dense().requires_grad_();
    const Tensors ours = layer.step();
    const Tensors theirs = dense.step();
    for (const int i : {0, 1}) require_agreement(ours[i], theirs[i].to_vector<float>(), 1e-3);
    rows.push_back({{"layout", name},
                    {"sparsity", sparsity},
                    {"sievegrad", layer.milliseconds()},
                    {"dense", dense.milliseconds()}});
  };
  for (const Int side : {16, 32, 64, 128}) {
    for (const double sparsity : {0.5, 0.75, 0.9}) {
      add("BSR " + std::to_string(side), sparsity,
          {.layout = sparse_bsr, .blocksize = Shape{side, side}});
    }
  }
  add("2:4", 0.5, {.layout = sparse_semi_structured});
  return rows;
}

nlohmann::json measure() {
  manual_seed(1);
  nlohmann::json report{{"features", features}, {"batch", batch}};
  for (const double sparsity : {0.7, 0.8, 0.9, 0.95, 0.98, 0.99}) {
    report["sparse"].push_back(beside_cusparse(uniform_layer(sparsity)));
    report["sparse"].back()["sparsity"] = sparsity;
  }
  report["graph"] = beside_cusparse(graph_layer());
  for (const bool tf32 : {false, true}) {
    const double dense = time_cublas(uniform_layer(0).on_host(), tf32);
    report["dense"].push_back({{"math", tf32 ? "TF32" : "float32"},
                               {"cublas", dense},
                               {"break_even", break_even(dense)}});
  }
  report["structured"] = structured_steps();
  return report;
}

}  // namespace
}  // namespace sievegrad::bench

int main() {
  try {
    std::cout << sievegrad::bench::measure() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
