#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace sparsity;

TEST(Prune, KeepsTheLargestEntriesDifferentiably) {
  const Tensor x = leaf({{1, -5, 2}, {4, 0, -3}});
  const Tensor kept = prune(x, 0.5, {.layout = sparse_csc});
  EXPECT_TRUE(holds(kept.values(), {4, -5, -3}));
  EXPECT_TRUE(holds(prune(kept, 0.8), {{0, -5, 0}, {0, 0, 0}}));
  sum(kept).backward();
  EXPECT_TRUE(holds(x.grad(), {{0, 1, 0}, {1, 0, 1}}));
}

TEST(Rewire, ChangesThePatternBehindEveryHandle) {
  const Tensor weight = sparse_leaf({{3, 0, -1}, {0, 2, 0}});
  const nn::SparseLinear layer = nn::SparseLinear::from_weight(weight);
  weight.register_hook([](const Tensor& gradient) { return gradient * 7; });
  const Tensor old = sum(weight);
  old.backward();
  rewire(weight, smallest_entries(weight, 1), whole({{1, 0}, {0, 1}}), real({8, 9}));
  EXPECT_TRUE(holds(layer.weight(), {{3, 9, 0}, {8, 2, 0}}));
  EXPECT_FALSE(weight.grad().defined());
  EXPECT_REFUSES(AutogradError, "rewired", old.backward());
  sum(weight).backward();
  EXPECT_TRUE(holds(weight.grad().values(), {7, 7, 7, 7}));
}

TEST(Rewire, RefusesBadEntriesAndChangesNothing) {
  const Tensor weight = sparse_leaf({{3, 0}, {0, 2}});
  EXPECT_REFUSES(ValueError, "cannot grow the entry [1, 1]",
                 rewire(weight, whole({0}), whole({{1}, {1}})));
  EXPECT_REFUSES(IndexError, "grow[1][0] is 2", rewire(weight, {}, whole({{0}, {2}})));
  EXPECT_REFUSES(IndexError, "drop[0] is 2", rewire(weight, whole({2}), {}));
  EXPECT_REFUSES(AutogradError, "not a leaf", rewire(weight * 2, whole({0}), {}));
  EXPECT_REFUSES(ValueError, "cannot pick 3 of the 2 unstored", random_unstored(weight, 3));
  EXPECT_TRUE(holds(weight.values(), {3, 2}));
}

TEST(Rewire, SurvivorsKeepTheirAdamStateAndRegrownEntriesStartAfresh) {
  const Tensor weight = sparse_leaf({{0, 5, 6}});
  const Tensor survivor = leaf(5);
  const Tensor newcomer = leaf(0);
  optim::Adam optimizer({weight, survivor, newcomer}, {.lr = 0.01});
  for (int step = 0; step < 43; ++step) {
    if (step == 40) rewire(weight, whole({1}), whole({{0}, {0}}));
    optimizer.zero_grad();
    sum(square(weight.values() - 1)).backward();
    square(survivor - 1).backward();
    if (step >= 40) square(newcomer - 1).backward();
    optimizer.step();
  }
  EXPECT_TRUE(is_close(weight.values(), stack({newcomer, survivor}), 1e-9));
  EXPECT_NEAR(newcomer.item(), 3 * 0.01, 1e-4);
}

TEST(Rewire, MomentumIsCarriedByCoordinates) {
  const Tensor weight = sparse_leaf({{0, 5, 6}});
  optim::SGD optimizer({weight}, {.momentum = 0.9});
  weight.backward(real({{0, 1, 2}}));
  optimizer.step();
  rewire(weight, whole({0}), whole({{0}, {0}}));
  optimizer.follow_patterns();
  EXPECT_TRUE(holds(optimizer.state(weight).tensors.at("momentum_buffer").values(), {0, 2}));
}

TEST(RandomUnstored, CanPickEveryFreeEntry) {
  const Tensor weight =
      sparse::random({7, 9}, 0.4, {.layout = sparse_csc, .device = test_device()});
  rewire(weight, {}, random_unstored(weight, weight.numel() - weight.nnz()));
  EXPECT_EQ(weight.nnz(), 63);
}

/// 1 at the given coordinates.
Tensor marked(const Tensor& like, const Tensor& coordinates) {
  Tensor marks = sparse::random(like.shape(), 0, {.dtype = float64, .device = like.device()});
  rewire(marks, {}, coordinates, ones(coordinates.size(1), on_device()));
  return marks;
}

TEST(TopUnstoredGradients, AreThoseOfTheDenseTwin) {
  // Several tiles of whole rows, then rows longer than a tile.
  for (const Shape& shape : {Shape{9, 7}, Shape{700, 600}, Shape{2, 300'000}}) {
    if (!test_device().is_cpu() && shape[0] == 2) continue;  // Too slow where a GPU is emulated.
    for (const Layout layout : {sparse_csr, sparse_csc}) {
      const Tensor weight = sparse::random(shape, 0.1, {layout, float64, test_device(), true});
      const Tensor twin = weight.detach().to_dense().requires_grad_();
      const Tensor x = randn({3, shape[1]}, on_device());
      const Tensor z = randn({2, shape[0]}, on_device());
      const GradientRecorder recorder(weight);
      for (const Tensor& w : {weight, twin})
        (sum(sin(linear(x, w))) + sum(square(matmul(z, w)))).backward();
      const Tensor expected =
          ones_like(prune(twin.grad() * (1 - ones_like(weight).to_dense()), 0.8));
      for (const TopGradientOptions& options :
           {TopGradientOptions{}, {.candidates = weight.numel()}}) {
        EXPECT_TRUE(equal(marked(weight, top_unstored_gradients(recorder, expected.nnz(), options)),
                          expected));
      }
    }
  }
}

TEST(TopUnstoredGradients, NeverHoldTheDenseGradient) {
  for (const std::int64_t side : {4'000, 300'000}) {
    const Tensor weight = sparse::random({side, side}, 2.0 / side, {.requires_grad = true});
    const GradientRecorder recorder(weight);
    sum(square(linear(randn({2, side}), weight))).backward();
    reset_peak_memory_stats();
    const std::int64_t before = memory_stats().allocated;
    const TopGradientOptions options{.candidates =
                                         side > 4'000 ? std::optional(side) : std::nullopt};
    EXPECT_EQ(top_unstored_gradients(recorder, 1000, options).shape(), Shape({2, 1000}));
    EXPECT_LT(memory_stats().peak - before, (16 << 20) + 200 * side);
  }
}

TEST(TopUnstoredGradients, NeedARecordedPassOnThePresentPattern) {
  const Tensor weight = sparse_leaf({{1, 0}});
  const GradientRecorder recorder(weight);
  EXPECT_REFUSES(AutogradError, "no backward pass", top_unstored_gradients(recorder, 1));
  sum(linear(real({1, NAN}), weight)).backward();
  EXPECT_REFUSES(ValueError, "NaN", top_unstored_gradients(recorder, 1));
  rewire(weight, whole({0}), {});
  EXPECT_REFUSES(AutogradError, "rewired", top_unstored_gradients(recorder, 1));
}

}  // namespace
}  // namespace sievegrad::test
