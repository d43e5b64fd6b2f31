#define BOOST_TEST_MODULE training
#include <sievegrad/boost_test.h>
#include <sievegrad/sievegrad.h>

#include <boost/test/unit_test.hpp>

namespace sg = sievegrad;

namespace {

sg::autograd::Function cube(double factor) {
  return {.name = "cube",
          .forward =
              [](sg::autograd::Context& context, const sg::Tensors& inputs) {
                context.save_for_backward(inputs);
                return sg::Tensors{pow(inputs[0], 3)};
              },
          .backward =
              [=](const sg::autograd::Context& context, const sg::Tensors& grads) {
                return sg::Tensors{grads[0] * factor * square(context.saved_tensors()[0])};
              }};
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_sparse_model_learns) {
  const sg::Tensor x = sg::randn({256, 16});
  const sg::Tensor labels = (select(x, 1, 0) * select(x, 1, 1) > 0).to(sg::int64);
  sg::nn::Sequential model{sg::nn::SparseLinear(16, 128, {.sparsity = 0.7}), sg::nn::ReLU(),
                           sg::nn::Linear(128, 2)};
  sg::optim::Adam optimizer(model.parameters(), {.lr = 0.02});
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    cross_entropy(model(x), labels).backward();
    optimizer.step();
  }
  BOOST_TEST(mean((argmax(model(x), 1) == labels).to(sg::float64)).item() > 0.95);
}

BOOST_AUTO_TEST_CASE(a_custom_operation_is_checked) {
  const sg::Tensor a =
      sg::sparse::random({5, 7}, 0.3, {.dtype = sg::float64, .requires_grad = true});
  BOOST_TEST(sg::passes_gradcheck(cube(3), {a}));
  BOOST_TEST(sg::passes_gradgradcheck(cube(3), {a}));
  auto wrong = sg::passes_gradcheck(cube(6), {a});
  BOOST_TEST(!wrong);
  BOOST_TEST(wrong.message().str().find("constant factor 2") != std::string::npos);
}
