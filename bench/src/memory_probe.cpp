// Trains one of two models, and prints the process's peak resident bytes after each step.

#include <sievegrad/sievegrad.h>

#include <fstream>
#include <iostream>

namespace {

using namespace sievegrad;

/// Unlike getrusage's figure, this one does not carry over from the parent process.
void print_peak() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::int64_t kibibytes = 0;
  if (!(status >> kibibytes)) throw IoError("/proc/self/status gives no VmHWM.");
  std::cout << kibibytes * 1024 << '\n';
}

/// The input wants a gradient too, as it would inside a network, which takes a transposed plan.
void train_huge_layer(int steps) {
  constexpr std::int64_t size = 1'000'000;
  nn::SparseLinear layer(size, size, {.sparsity = 1 - 10.0 / size});
  optim::Adam optimizer(layer.parameters());
  const Tensor x = randn({16, size}, {.requires_grad = true});
  const Tensor target = randn({16, size});
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    x.set_grad({});
    mse_loss(layer(x), target).backward();
    optimizer.step();
    print_peak();
  }
}

void train_changing_demo(int steps) {
  nn::Sequential model{nn::SparseLinear(784, 1024, {.sparsity = 0.9}), nn::ReLU(),
                       nn::SparseLinear(1024, 1024, {.sparsity = 0.9}), nn::ReLU(),
                       nn::Linear(1024, 10)};
  optim::Adam optimizer(model.parameters());
  sparsity::SET rewiring(model, optimizer, {.interval = 5});
  for (int step = 0; step < steps; ++step) {
    const auto batch = randint(1, 513, {}).item<std::int64_t>();
    optimizer.zero_grad();
    cross_entropy(model(randn({batch, 784})), randint(0, 10, {batch})).backward();
    optimizer.step();
    rewiring.step();
    print_peak();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string model = argc == 3 ? argv[1] : "";
  if (model != "huge" && model != "changing") throw ValueError("usage: huge|changing STEPS");
  (model == "huge" ? train_huge_layer : train_changing_demo)(std::stoi(argv[2]));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
