// Runs the model that save_program.py saved, on a graph of any size, and saves its gradients.

#include <sievegrad/sievegrad.h>

#include <iostream>

namespace sg = sievegrad;

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: run_program PROGRAM GRAPH RESULTS\n";
    return 2;
  }
  const sg::ExportedProgram model = sg::load_program(argv[1]);
  const sg::io::Value graph = sg::load(argv[2]);
  const sg::Tensor a = graph.at("a").as_tensor().requires_grad_();
  const sg::Tensor scores = model({a, graph.at("x").as_tensor()})[0];
  mean(square(scores)).backward();

  sg::io::Dict results{{"scores", scores}, {"grad.a", a.grad()}};
  for (const auto& [name, weight] : model.captured()) {
    if (weight.requires_grad()) results.emplace_back("grad." + name, weight.grad());
  }
  sg::save(results, argv[3]);
  std::cout << to_string(model) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
