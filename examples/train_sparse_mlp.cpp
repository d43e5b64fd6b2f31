#include <sievegrad/sievegrad.h>

#include <iostream>

namespace sg = sievegrad;
namespace nn = sievegrad::nn;

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const auto load = [&](const std::string& part) {
    const sg::Tensor pixels = sg::io::read_idx(folder / (part + "-images-idx3-ubyte.gz"));
    const sg::Tensor labels = sg::io::read_idx(folder / (part + "-labels-idx1-ubyte.gz"));
    return sg::Tensors{(flatten(pixels, 1) / 255 - 0.286) / 0.353, labels};
  };
  const sg::data::DataLoader batches(load("train"), {.batch_size = 256, .shuffle = true});

  nn::Sequential model{nn::SparseLinear(784, 1024, {.sparsity = 0.9}), nn::ReLU(),
                       nn::SparseLinear(1024, 1024, {.sparsity = 0.9}), nn::ReLU(),
                       nn::Linear(1024, 10)};
  sg::optim::Adam optimizer(model.parameters(), {.lr = 2e-3});
  sg::optim::lr_scheduler::CosineAnnealingLR rates(optimizer, 10);
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (const sg::Tensors& batch : batches) {
      optimizer.zero_grad();
      cross_entropy(model(batch[0]), batch[1]).backward();
      optimizer.step();
    }
    rates.step();
  }

  const sg::NoGradGuard no_grad;
  const sg::Tensors test = load("t10k");
  const sg::Tensor right = argmax(model(test[0]), 1) == test[1];
  std::cout << "test accuracy " << mean(right.to(sg::float32)).item() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
