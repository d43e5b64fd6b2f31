// The examples of docs/cpp.md.

#include <sievegrad/sievegrad.h>

#include <iostream>

namespace sg = sievegrad;

int main() try {
  const sg::Tensor a = sg::tensor({{1.0, 0.0}, {0.0, 2.0}}).to_sparse_csr().requires_grad_();
  const sg::Tensor x = sg::ones({2, 3});
  x.index_put_({0, sg::Slice{.start = 1}}, 5);  // x[0, 1:] = 5
  sum(matmul(a, x)).backward();
  std::cout << a.grad() << '\n';

  const sg::autograd::Function cube{
      .name = "cube",
      .forward =
          [](sg::autograd::Context& context, const sg::Tensors& inputs) {
            context.save_for_backward(inputs);
            return sg::Tensors{pow(inputs[0], 3)};
          },
      .backward =
          [](const sg::autograd::Context& context, const sg::Tensors& grads) {
            return sg::Tensors{grads[0] * 3 * square(context.saved_tensors()[0])};
          }};
  std::cout << to_string(sg::autograd::gradcheck(cube, {a.to(sg::float64)})) << '\n';

  std::vector<float> memory{1, 2, 3, 4};
  const sg::Tensor shared = sg::from_blob(memory.data(), {2, 2}, sg::float32);
  shared *= 10;
  const std::vector<double> columns = shared.t().to_vector();
  std::cout << memory[1] << ' ' << columns[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
