// The program of docs/tutorial.md: from a dense model to a sparse one. It writes
// tutorial.safetensors into the current folder, and fails unless the sparse models have learnt.

#include <sievegrad/sievegrad.h>

#include <iostream>

namespace sg = sievegrad;
namespace nn = sievegrad::nn;

namespace {

/// Rows of 100 random inputs. A row's label says whether its first two have the same sign.
std::pair<sg::Tensor, sg::Tensor> examples(std::int64_t count) {
  const sg::Tensor x = sg::randn({count, 100});
  return {x, (select(x, 1, 0) * select(x, 1, 1) > 0).to(sg::int64)};
}

void train(nn::Module& model, sg::optim::Adam& optimizer, sg::sparsity::RigL* rigl = nullptr) {
  for (int step = 0; step < 400; ++step) {
    const auto [x, labels] = examples(128);
    optimizer.zero_grad();
    cross_entropy(model(x), labels).backward();
    optimizer.step();
    if (rigl != nullptr) rigl->step();
  }
}

/// Prints the model's accuracy on new examples, and returns whether it is far better than a guess.
bool has_learnt(const char* name, nn::Module& model) {
  const sg::NoGradGuard no_grad;
  const auto [x, labels] = examples(2000);
  const double accuracy = mean((argmax(model(x), 1) == labels).to(sg::float32)).item();
  std::cout << name << ": accuracy " << accuracy << '\n';
  return accuracy > 0.85;
}

nn::Sequential sparse_model() {
  return {nn::SparseLinear(100, 128, {.sparsity = 0.95}), nn::ReLU(), nn::Linear(128, 2)};
}

}  // namespace

int main() try {
  sg::manual_seed(2);

  // Train a dense model, prune it, and train on.
  nn::Sequential model{nn::Linear(100, 128), nn::ReLU(), nn::Linear(128, 2)};
  sg::optim::Adam optimizer(model.parameters(), {.lr = 0.01});
  train(model, optimizer);
  sg::sparsity::sparsify(model, 0.95, {.exclude = {"2"}});
  train(model, optimizer);
  std::cout << model.get_parameter("0.weight").grad().nnz() << " gradients\n";  // 640

  // Start sparse, and let RigL learn the pattern.
  nn::Sequential rewired = sparse_model();
  sg::optim::Adam adam(rewired.parameters(), {.lr = 0.01});
  sg::sparsity::RigL rigl(rewired, adam, {.interval = 20, .end_step = 300});
  train(rewired, adam, &rigl);

  // Save it, and load it into a model with another pattern.
  sg::save(rewired.state_dict(), "tutorial.safetensors");
  nn::Sequential loaded = sparse_model();
  loaded.load_state_dict(sg::load("tutorial.safetensors").tensors());

  const bool pruning_worked = has_learnt("pruned", model);
  const bool rigl_worked = has_learnt("rewired, saved and loaded", loaded);
  return pruning_worked && rigl_worked ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
