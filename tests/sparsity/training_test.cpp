#include "support/checks.h"

namespace sievegrad::test {
namespace {

/// A sparse layer that learns to copy its input, for which it needs the diagonal.
struct Copying {
  explicit Copying(double sparsity) : layer(make_layer(sparsity)) {}

  static nn::SparseLinear make_layer(double sparsity) {
    manual_seed(3);
    return {8, 8, {.sparsity = sparsity, .bias = false, .device = test_device()}};
  }

  /// Returns the count of steps that changed the pattern.
  int train(sparsity::Schedule& schedule, int steps) {
    int changes = 0;
    for (int step = 0; step < steps; ++step) {
      const Tensor x = randn({32, 8}, on_device(float32));
      optimizer.zero_grad();
      mse_loss(layer(x), x).backward();
      optimizer.step();
      changes += schedule.step() ? 1 : 0;
    }
    return changes;
  }

  double diagonal_entries() const {
    return sum(ones_like(layer.weight()) * eye(8, on_device())).item();
  }

  nn::SparseLinear layer;
  optim::Adam optimizer{layer.parameters(), {.lr = 0.1}};
};

TEST(Schedules, RigLFindsTheEntriesThatMatter) {
  for (const std::optional<std::int64_t> candidates : {std::optional<std::int64_t>(), {8}}) {
    Copying task(0.75);
    ASSERT_LT(task.diagonal_entries(), 5);
    sparsity::RigL rigl(task.layer, task.optimizer,
                        {.interval = 10,
                         .drop_fraction = 0.4,
                         .end_step = 100,
                         .candidates_per_entry = candidates});
    EXPECT_EQ(task.train(rigl, 110), 7);  // Later shares round down to no entry.
    EXPECT_EQ(task.diagonal_entries(), 8);
    EXPECT_EQ(task.layer.weight().nnz(), 16);
  }
}

TEST(Schedules, SETKeepsWhatItFindsByChance) {
  Copying task(0.75);
  const double before = task.diagonal_entries();
  sparsity::SET set(task.layer, task.optimizer, {.interval = 8});
  EXPECT_EQ(task.train(set, 120), 15);
  EXPECT_GT(task.diagonal_entries(), before + 2);
  EXPECT_EQ(task.layer.weight().nnz(), 16);
}

TEST(Schedules, AGroupWithARateOfZeroKeepsItsPatterns) {
  const nn::SparseLinear still(8, 8, {.sparsity = 0.5});
  const nn::SparseLinear moving(8, 8, {.sparsity = 0.5});
  const nn::Sequential model{still, moving};
  optim::SGD optimizer(moving.parameters());
  optimizer.add_param_group(still.parameters(), {.lr = 0});
  sparsity::GradualPruning pruning(model, optimizer, {.final_sparsity = 0.75, .end_step = 1});
  EXPECT_TRUE(pruning.step());
  EXPECT_EQ(still.weight().nnz(), 32);
  EXPECT_EQ(moving.weight().nnz(), 16);
}

TEST(Schedules, SETLeavesAloneALayerThatNoGradientReaches) {
  const nn::SparseLinear idle(8, 8, {.sparsity = 0.5});
  nn::SparseLinear used(8, 8, {.sparsity = 0.5});
  const nn::Sequential model{idle, used};
  const auto pattern_of = [](const nn::SparseLinear& x) {
    return ones_like(x.weight()).to_dense();
  };
  const Tensors before{pattern_of(idle), pattern_of(used)};
  optim::AdamW optimizer(model.parameters());
  sparsity::SET set(model, optimizer, {.interval = 1});
  sum(used(randn({4, 8}))).backward();
  optimizer.step();
  EXPECT_TRUE(set.step());
  EXPECT_TRUE(equal(pattern_of(idle), before[0]));
  EXPECT_FALSE(equal(pattern_of(used), before[1]));
}

TEST(Schedules, GradualPruningFollowsItsCubic) {
  Copying task(0);
  sparsity::GradualPruning pruning(
      task.layer, task.optimizer,
      {.final_sparsity = 0.875, .begin_step = 20, .end_step = 50, .interval = 15});
  EXPECT_EQ(task.train(pruning, 35), 1);
  EXPECT_EQ(task.layer.weight().nnz(), 8 + 56 / 8);
  EXPECT_EQ(task.train(pruning, 30), 1);
  EXPECT_EQ(task.layer.weight().nnz(), 8);
  EXPECT_EQ(task.diagonal_entries(), 8);
}

TEST(Schedules, NeedASparseParameter) {
  const nn::Linear dense(2, 2);
  optim::SGD optimizer(dense.parameters());
  EXPECT_REFUSES(ValueError, "no sparse parameter", sparsity::SET(dense, optimizer));
}

/// Every weight after some steps of rewired training, on the CPU, large enough to use threads.
std::vector<float> trained_weights(int threads) {
  const int outer = get_num_threads();
  set_num_threads(threads);
  manual_seed(11);
  nn::Sequential model{
      nn::SparseLinear(300, 500, {.sparsity = 0.8}), nn::GELU(),         nn::Dropout(0.1),
      nn::SparseLinear(500, 400, {.sparsity = 0.9}), nn::LayerNorm(400), nn::Linear(400, 10)};
  optim::AdamW optimizer(model.parameters());
  sparsity::RigL rigl(model, optimizer, {.interval = 2});
  for (const std::int64_t batch : {256, 77, 300, 1, 130}) {
    optimizer.zero_grad();
    cross_entropy(model(randn({batch, 300})), randint(0, 10, batch)).backward();
    optimizer.step();
    rigl.step();
  }
  set_num_threads(outer);
  Tensors weights;
  for (const Tensor& parameter : model.parameters())
    weights.push_back(flatten(parameter.to_dense()));
  return cat(weights).to_vector<float>();
}

TEST(Training, GivesTheSameBitsOnAnyCountOfThreads) {
  const std::vector<float> alone = trained_weights(1);
  EXPECT_TRUE(alone == trained_weights(2));
  EXPECT_TRUE(alone == trained_weights(3));
}

}  // namespace
}  // namespace sievegrad::test
