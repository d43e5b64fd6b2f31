#include <gtest/gtest.h>
#include <sievegrad/sievegrad.h>

#include "../../kernels/cuda/module.h"

namespace sievegrad {
namespace {

constexpr Device gpu(DeviceType::Cuda);

/// Bytes copied to the host while `work` runs.
std::int64_t downloaded_by(const std::function<void()>& work) {
  const std::int64_t before = detail::cuda_backend(gpu).downloaded_bytes();
  work();
  return detail::cuda_backend(gpu).downloaded_bytes() - before;
}

struct Training {
  nn::SparseLinear hidden{96, 80, {.sparsity = 0.8, .device = gpu}};
  nn::Sequential model{hidden, nn::ReLU(), nn::Linear(80, 10, {.device = gpu})};
  optim::Adam optimizer{model.parameters()};
  Tensor x = randn({64, 96}, {.device = gpu});
  Tensor labels = randint(0, 10, 64, {.device = gpu});

  void step() {
    optimizer.zero_grad();
    cross_entropy(model.forward(x), labels).backward();
    optimizer.step();
  }
};

/// The smallest array in the model, a bias of 10 floats, would not fit in this.
constexpr std::int64_t few_counts = 4 * sizeof(std::int64_t);

TEST(Transfers, AreCounted) {
  const Training training;
  EXPECT_EQ(downloaded_by([&] { training.x.to(cpu); }), 64 * 96 * 4);
}

TEST(Transfers, OfATrainingStepAreNone) {
  Training training;
  for (int step = 0; step < 3; ++step) EXPECT_EQ(downloaded_by([&] { training.step(); }), 0);
}

template <class Rule>
void expect_rewiring_downloads_counts() {
  Training training;
  Rule rule(training.model, training.optimizer, {.interval = 2});
  const std::vector<double> columns = training.hidden.weight().col_indices().to_vector();
  training.step();
  rule.step();
  training.step();
  // Under a fifth of the smallest index array, the 81 offsets.
  EXPECT_LE(downloaded_by([&] { EXPECT_TRUE(rule.step()); }), 2 * few_counts);
  EXPECT_LE(downloaded_by([&] { training.step(); }), few_counts);
  EXPECT_NE(training.hidden.weight().col_indices().to_vector(), columns);
}

TEST(Transfers, OfRewiringAreAFewCounts) {
  expect_rewiring_downloads_counts<sparsity::SET>();
  expect_rewiring_downloads_counts<sparsity::RigL>();
  expect_rewiring_downloads_counts<sparsity::GradualPruning>();
}

}  // namespace
}  // namespace sievegrad
