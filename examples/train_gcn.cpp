// Trains a graph convolutional network on a folder laid out as docs/graphs.md describes.

#include <sievegrad/sievegrad.h>

#include <iostream>

namespace sg = sievegrad;

int main(int argc, char** argv) try {
  if (argc != 2) throw sg::ValueError("usage: train_gcn FOLDER");
  const std::filesystem::path folder = argv[1];
  const sg::io::ReadOptions csr{.layout = sg::sparse_csr, .dtype = sg::float32};
  sg::Tensor a = sg::io::read_matrix(folder / "adjacency.mtx", csr);
  sg::Tensor x = sg::io::read_matrix(folder / "features.mtx", csr);
  const sg::Tensor labels = sg::io::read_integers(folder / "labels.txt");
  const sg::Tensor train = sg::io::read_integers(folder / "train.txt");
  const sg::Tensor test = sg::io::read_integers(folder / "test.txt");

  a = a + sg::sparse::eye(a.size(0));
  const sg::Tensor scale = rsqrt(sum(a, 1));
  a = a * unsqueeze(scale, 1) * scale;
  x = x / clamp(sum(abs(x), 1, true), 1e-12);

  const auto weight = [](std::int64_t inputs, std::int64_t outputs) {
    return sg::nn::init::xavier_uniform_(sg::empty({inputs, outputs}, {.requires_grad = true}));
  };
  const sg::Tensor first = weight(x.size(1), 16);
  const sg::Tensor second = weight(16, amax(labels).item<std::int64_t>() + 1);
  const auto logits = [&](const sg::Tensor& nodes, bool training) {
    const sg::Tensor hidden = relu(matmul(a, matmul(dropout(x, 0.5, training), first)));
    return index_select(matmul(a, matmul(dropout(hidden, 0.5, training), second)), 0, nodes);
  };
  sg::optim::Adam optimizer({second}, {.lr = 0.01});
  optimizer.add_param_group({first}, {.weight_decay = 5e-4});
  for (int epoch = 0; epoch < 200; ++epoch) {
    optimizer.zero_grad();
    cross_entropy(logits(train, true), index_select(labels, 0, train)).backward();
    optimizer.step();
  }

  const sg::Tensor right = argmax(logits(test, false), 1) == index_select(labels, 0, test);
  std::cout << "test accuracy " << mean(right.to(sg::float32)).item() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
