#include <memory>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Tensor&)>;

template <class Kind, class Options>
MakeOptimizer maker(const Options& options) {
  return [=](const Tensor& param) { return std::make_unique<Kind>(Tensors{param}, options); };
}

void push(optim::Optimizer& optimizer, const Tensor& param, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    sum(param).backward();
    optimizer.step();
  }
}

Tensor master_of(optim::Optimizer& optimizer, const Tensor& param) {
  return optimizer.state(param).tensors.at("master");
}

TEST(MasterValues, TakeTheStepsOfAFloat32Parameter) {
  using namespace optim;
  // No single step is large enough to change a half near 1.
  const std::vector<MakeOptimizer> makers{
      maker<SGD>(SGDOptions{.lr = 1e-4, .momentum = 0.5, .weight_decay = 0.1}),
      maker<Adam>(AdamOptions{.lr = 2e-4}),
      maker<AdamW>(AdamWOptions{.lr = 2e-4}),
      maker<SparseAdam>(SparseAdamOptions{.lr = 2e-4}),
      maker<Adagrad>(AdagradOptions{.lr = 2e-4}),
      maker<RMSprop>(RMSpropOptions{.lr = 2e-5})};
  const Tensor start = real({{1, -2}, {0, 0}}).to_sparse_bsr({1, 2});
  for (const MakeOptimizer& make : makers) {
    const Tensor twin = start.to(float32).requires_grad_();
    push(*make(twin), twin, 8);
    for (const DType dtype : {float16, bfloat16}) {
      const Tensor param = start.to(dtype).requires_grad_();
      const auto optimizer = make(param);
      push(*optimizer, param, 8);
      EXPECT_TRUE(equal(master_of(*optimizer, param), twin));
      EXPECT_TRUE(equal(param, twin.to(dtype)));
    }
  }
}

TEST(MasterValues, YieldToWritesAndFollowRewiring) {
  const Tensor param = real({{1, 1, 1, 0}}).to(bfloat16).to_sparse_csr().requires_grad_();
  constexpr double lr = 0x1p-12;
  optim::SGD optimizer({param}, {.lr = lr});
  push(optimizer, param, 1);
  param.detach().values().copy_(real({1, 1, 5}));
  sparsity::rewire(param, whole({0}), whole({{0}, {3}}), real({7}));
  push(optimizer, param, 1);
  EXPECT_TRUE(holds(master_of(optimizer, param), {{0, 1 - 2 * lr, 5 - lr, 7 - lr}}));
  param.set_data(param.detach().to(float32));
  push(optimizer, param, 1);
  EXPECT_TRUE(optimizer.state(param).tensors.empty());
}

TEST(MasterValues, CoverRowSparseGradientsAndMasks) {
  const Tensor table = ones({3, 2}, on_device(bfloat16)).requires_grad_();
  const Tensor partial =
      masked::masked_tensor(real({1, NAN}).to(bfloat16), whole({1, 0}).to(boolean))
          .requires_grad_();
  optim::SGD optimizer({table, partial}, {.lr = 0x1p-10});
  for (int step = 0; step < 16; ++step) {
    optimizer.zero_grad();
    sum(embedding(whole({2}), table, {.sparse = true})).backward();
    sum(partial).backward();
    optimizer.step();
  }
  constexpr double moved = 1 - 0x1p-6;
  EXPECT_TRUE(holds(table, {{1, 1}, {1, 1}, {moved, moved}}));
  EXPECT_TRUE(holds(partial.get_data(), {moved, 0}));
}

TEST(HalfGradients, OfATensorThatIsUsedOftenAreSummedInFloat32) {
  for (const bool create_graph : {false, true}) {
    const Tensor x = ones(2, on_device(bfloat16)).requires_grad_();
    // A sum of ones in bfloat16 stops at 256.
    const Tensors uses(304, x);
    const Tensor found = autograd::grad({sum(cat(uses))}, {x}, {.create_graph = create_graph})[0];
    EXPECT_EQ(found.dtype(), bfloat16);
    EXPECT_TRUE(holds(found, {304, 304}));
  }
}

TEST(HalfGradients, SurviveIntermediatesThatFloat16CannotHold) {
  const auto half_leaf = [](double value) { return real(value).to(float16).requires_grad_(); };
  const Tensor large = half_leaf(512);
  (atan(large) * 1024).backward();
  EXPECT_NEAR(large.grad().item(), 0x1p-8, 1e-5);
  const Tensor small = half_leaf(0x1p-10);
  (half_leaf(1) / small * 0x1p-10).backward();
  EXPECT_EQ(small.grad().item(), -1024);
}

TEST(Autocast, LowersProductsWhileItLivesAndKeepsGradientsInFloat32) {
  const Tensor w = sparse::eye(4, sparse_csr, {.device = test_device(), .requires_grad = true});
  const Tensor x = full({2, 4}, 1 + 0x1p-12, {.device = test_device()});
  {
    const autocast mixed(test_device(), {.dtype = bfloat16});
    const Tensor y = linear(x, w);
    EXPECT_EQ(y.dtype(), bfloat16);
    EXPECT_EQ(mse_loss(y, x).dtype(), float32);
    sum(y).backward();
  }
  EXPECT_EQ(w.grad().dtype(), float32);
  EXPECT_EQ(w.grad().values().to_vector(), std::vector<double>(4, 2));
  EXPECT_EQ(linear(x, w).dtype(), float32);
}

}  // namespace
}  // namespace sievegrad::test
