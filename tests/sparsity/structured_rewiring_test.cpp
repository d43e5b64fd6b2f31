#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace sparsity;

/// The sum of each block's magnitudes.
Tensor block_sums(const Tensor& x, const Shape& block) {
  const Shape split{x.size(0) / block[0], block[0], x.size(1) / block[1], block[1]};
  return sum(reshape(abs(x.detach().to_dense()), split), {1, 3});
}

TEST(RewireBlocks, DropsAndGrowsWholeBlocksWithTheirState) {
  for (const Layout layout : {sparse_bsr, sparse_bsc}) {
    const Tensor weight =
        real({{5, 0, 3, 3}, {0, 0, 0, 0}}).to_sparse(layout, {Shape{1, 2}}).requires_grad_();
    optim::Adam optimizer({weight}, {.lr = 0, .betas = {0, 0}});
    weight.backward(real({{1, 2, 3, 4}, {0, 0, 0, 0}}));
    optimizer.step();
    rewire(weight, smallest_entries(weight, 1), whole({{1}, {1}}), real({{{7, 8}}}));
    optimizer.follow_patterns();
    EXPECT_EQ(weight.layout(), layout);
    EXPECT_TRUE(holds(weight, {{0, 0, 3, 3}, {0, 0, 7, 8}}));
    EXPECT_TRUE(holds(optimizer.state(weight).tensors.at("exp_avg"), {{0, 0, 3, 4}, {0, 0, 0, 0}}));
    EXPECT_TRUE(holds(optimizer.state(weight).growth_step, {{0, 0, 0, 0}, {0, 0, 1, 1}}));

    EXPECT_REFUSES(ValueError, "the block [1, 1]", rewire(weight, {}, whole({{1}, {1}})));
    EXPECT_REFUSES(IndexError, "grow[1][0] is 2", rewire(weight, {}, whole({{0}, {2}})));
    EXPECT_REFUSES(ShapeError, "not [1, 1, 2]", rewire(weight, {}, whole({{0}, {0}}), real({1})));
    EXPECT_REFUSES(ValueError, "3 of the 2 stored blocks", smallest_entries(weight, 3));
    EXPECT_REFUSES(ValueError, "3 of the 2 unstored blocks", random_unstored(weight, 3));
    rewire(weight, {}, random_unstored(weight, 2));
    EXPECT_EQ(weight.nnz(), 8);
  }
}

TEST(RewireBlocks, TopGradientsAreThoseOfTheDenseTwin) {
  // One tile, several of whole block rows, and block rows longer than a tile.
  const std::vector<std::pair<Shape, Shape>> cases{
      {{12, 20}, {3, 2}}, {{640, 480}, {16, 8}}, {{32, 20'000}, {16, 50}}};
  for (const auto& [shape, block] : cases) {
    if (!test_device().is_cpu() && shape[0] > 12) continue;  // Too slow where a GPU is emulated.
    for (const Layout layout : {sparse_bsr, sparse_bsc}) {
      const Tensor weight =
          sparse::random(shape, 0.2, {layout, float64, test_device(), true, block});
      const Tensor twin = weight.detach().to_dense().requires_grad_();
      const Tensor x = randn({3, shape[1]}, on_device());
      const Tensor z = randn({2, shape[0]}, on_device());
      const GradientRecorder recorder(weight);
      for (const Tensor& w : {weight, twin})
        (sum(sin(linear(x, w))) + sum(square(matmul(z, w))) + sum(matmul(x, w.t()))).backward();
      const Tensor unstored = twin.grad() * (1 - ones_like(weight).to_dense());
      const Tensor expected = ones_like(prune(block_sums(unstored, block), 0.8));
      for (const TopGradientOptions& options :
           {TopGradientOptions{}, {.candidates = weight.numel()}}) {
        const Tensor found = top_unstored_gradients(recorder, expected.nnz(), options);
        const Tensor marks = ones(expected.nnz(), on_device());
        EXPECT_TRUE(equal(sparse_coo_tensor(found, marks, expected.shape()), expected));
      }
    }
  }
}

/// Teaches an 8 x 8 layer to apply `target`.
void teach(nn::SparseLinear& layer, optim::Optimizer& optimizer, Schedule& schedule,
           const Tensor& target) {
  for (int step = 0; step < 120; ++step) {
    const Tensor x = randn({32, 8}, on_device());
    optimizer.zero_grad();
    mse_loss(linear(x, layer.weight()), linear(x, target)).backward();
    optimizer.step();
    schedule.step();
  }
}

TEST(RewireBlocks, SchedulesFindTheDiagonalBlocks) {
  manual_seed(0);
  const Tensor target = eye(8, on_device());
  const auto layer_storing = [](double density, Layout layout) {
    return nn::SparseLinear::from_weight(
        sparse::random({8, 8}, density, {layout, float64, test_device(), true, Shape{2, 2}}));
  };
  nn::SparseLinear regrown = layer_storing(0.5, sparse_bsc);
  optim::Adam first(regrown.parameters(), {.lr = 0.1});
  RigL rigl(regrown, first, {.interval = 15, .drop_fraction = 0.5, .end_step = 70});
  teach(regrown, first, rigl, target);
  EXPECT_EQ(regrown.weight().nnz(), 32);
  EXPECT_TRUE(is_close(regrown.weight().to_dense(), target, 0.05));

  nn::SparseLinear pruned = layer_storing(1, sparse_bsr);
  optim::Adam second(pruned.parameters(), {.lr = 0.1});
  GradualPruning pruning(
      pruned, second, {.final_sparsity = 0.75, .begin_step = 40, .end_step = 80, .interval = 20});
  teach(pruned, second, pruning, target);
  EXPECT_EQ(pruned.weight().nnz(), 16);
  EXPECT_TRUE(is_close(pruned.weight().to_dense(), target, 0.05));
}

TEST(RewireGroups, SwapsWithinGroupsByTheGradient) {
  const Tensor start =
      sparse::to_sparse_semi_structured(real({{1, 0, 2, 0, 0, 9, 0, 3}, {8, 7, 0, 0, 0, 0, 4, 6}}));
  for (const bool transposed : {false, true}) {
    const auto turned = [&](const Tensor& x) { return transposed ? x.t() : x; };
    const Tensor weight = turned(start.clone()).detach().requires_grad_();
    optim::SGD optimizer({weight}, {.lr = 0, .momentum = 0.5});
    const GradientRecorder recorder(weight);
    sum(linear(real({1, 2, 3, 4, -8, 5, 6, 7}), turned(weight))).backward();
    optimizer.step();
    const Tensor drop = smallest_entries(weight, 4);
    EXPECT_REFUSES(ValueError, "0 would store 0 of its entries 0 to 3", rewire(weight, drop, {}));
    EXPECT_REFUSES(ValueError, "needs 8 candidates, not 7",
                   top_replacements(recorder, drop, {.candidates = 7}));
    EXPECT_TRUE(equal(top_replacements(recorder, drop, {.candidates = 8}),
                      top_replacements(recorder, drop)));
    rewire(weight, drop, top_replacements(recorder, drop), -ones(4, on_device()));
    optimizer.follow_patterns();
    EXPECT_EQ(weight.layout(), sparse_semi_structured);
    EXPECT_TRUE(holds(turned(weight), {{0, -1, 0, -1, -1, 9, 0, 0}, {8, 7, 0, 0, -1, 0, 0, 6}}));
    EXPECT_TRUE(holds(turned(optimizer.state(weight).tensors.at("momentum_buffer")),
                      {{0, 0, 0, 0, 0, 5, 0, 0}, {1, 2, 0, 0, 0, 0, 0, 7}}));
  }
}

TEST(RewireGroups, SchedulesFindTheDiagonal) {
  manual_seed(0);
  const Tensor target = eye(8, on_device());
  for (const bool by_gradient : {false, true}) {
    nn::SparseLinear layer = nn::SparseLinear::from_weight(
        prune(1 - target, 0.5, {.layout = sparse_semi_structured}).requires_grad_());
    optim::Adam optimizer(layer.parameters(), {.lr = 0.1});
    RigL rigl(layer, optimizer, {.interval = 10, .drop_fraction = 0.6, .end_step = 90});
    SET set(layer, optimizer, {.interval = 10, .drop_fraction = 0.6, .end_step = 90});
    teach(layer, optimizer, by_gradient ? static_cast<Schedule&>(rigl) : set, target);
    EXPECT_EQ(layer.weight().layout(), sparse_semi_structured);
    EXPECT_GT(sum(layer.weight() * target).item(), 5.5);
    EXPECT_REFUSES(LayoutError, "always stores half", GradualPruning(layer, optimizer));
    EXPECT_REFUSES(ValueError, "two candidates",
                   RigL(layer, optimizer, {.candidates_per_entry = 1}));
  }
}

TEST(RewireBlocks, CostFollowsTheStoredBlocks) {
  constexpr std::int64_t side = 400'000;
  nn::SparseLinear layer = nn::SparseLinear::from_weight(sparse::random(
      {side, side}, 1e-7, {.layout = sparse_bsr, .requires_grad = true, .blocksize = Shape{4, 4}}));
  const Tensor& weight = layer.weight();
  const std::int64_t stored = weight.nnz();
  optim::SGD optimizer(layer.parameters());
  RigL rigl(layer, optimizer, {.interval = 1});
  SET set(layer, optimizer, {.interval = 1});
  sum(square(linear(randn({2, side}), weight))).backward();
  reset_peak_memory_stats();
  const std::int64_t before = memory_stats().allocated;
  for (Schedule* schedule : std::array<Schedule*, 2>{&rigl, &set}) {
    const Tensor columns = weight.col_indices();
    EXPECT_TRUE(schedule->step());
    EXPECT_EQ(weight.nnz(), stored);
    EXPECT_FALSE(equal(weight.col_indices(), columns));
  }
  EXPECT_LT(memory_stats().peak - before, 64 << 20);
}

}  // namespace
}  // namespace sievegrad::test
