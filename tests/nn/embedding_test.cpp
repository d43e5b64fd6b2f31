#include "support/checks.h"

namespace sievegrad::test {
namespace {

Tensor rows_of(const Tensor& table, const Literal& rows, bool sparse = true) {
  return embedding(whole(rows), table, {.sparse = sparse});
}

TEST(Embedding, AccumulatesRowsOverUsesAndPasses) {
  const Tensor table = leaf({{1, 2}, {3, 4}, {5, 6}, {7, 8}});
  (sum(rows_of(table, {2, 0, 2})) + sum(rows_of(table, {0, 0}))).backward();
  sum(square(rows_of(table, {3, 3}))).backward();
  EXPECT_TRUE(holds(table.grad().indices()[0], {0, 2, 3}));
  EXPECT_TRUE(holds(table.grad().values(), {{3, 3}, {2, 2}, {28, 32}}));
  sum(table).backward();
  sum(rows_of(table, {1, 1})).backward();
  EXPECT_EQ(table.grad().layout(), strided);
  EXPECT_TRUE(holds(table.grad(), {{4, 4}, {3, 3}, {3, 3}, {29, 33}}));
}

TEST(Embedding, KeepsRowsThroughHooksAssignmentAndGrad) {
  const Tensor table = leaf({{1, 2}, {3, 4}, {5, 6}});
  table.register_hook([](const Tensor& grad) { return grad * 2; });
  EXPECT_EQ(autograd::grad({sum(rows_of(table, {1, 1}))}, {table})[0].nnz(), 2);
  sum(rows_of(table, {1, 1})).backward();
  table.set_grad(table.grad() * 3);
  EXPECT_TRUE(holds(table.grad().flat_values(), {12, 12}));
}

TEST(Embedding, GivesThePaddingRowNoGradient) {
  const Tensor table = leaf({{1, 2}, {3, 4}});
  const Tensor found = embedding(whole({1, 0}), table, {.sparse = true, .padding_idx = -1});
  EXPECT_TRUE(holds(found, {{3, 4}, {1, 2}}));
  sum(found).backward();
  EXPECT_TRUE(holds(table.grad().indices()[0][0], 0));
  EXPECT_EQ(table.grad().nnz(), 2);
}

using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Tensor&)>;

template <class Rule, class Options>
MakeOptimizer rule(const Options& options) {
  return [options](const Tensor& table) { return std::make_unique<Rule>(Tensors{table}, options); };
}

Tensor trained(const MakeOptimizer& make, bool sparse) {
  Tensor table = real({{1, 2, 3}, {4, 5, 6}}).t().requires_grad_();
  const auto optimizer = make(table);
  for (const Literal& rows : {Literal{0, 2, 2}, Literal{1, 1}, Literal{2, 0}}) {
    optimizer->zero_grad();
    sum(square(rows_of(table, rows, sparse))).backward();
    nn::utils::clip_grad_norm_({table}, 20);
    nn::utils::clip_grad_value_({table}, 9);
    optimizer->step();
  }
  return table;
}

TEST(RowSparseGradients, StepAsTheirDenseForms) {
  using namespace optim;
  for (const MakeOptimizer& make :
       {rule<SGD>(SGDOptions{.lr = 0.1}), rule<SGD>(SGDOptions{.lr = 0.1, .momentum = 0.9}),
        rule<SGD>(SGDOptions{.weight_decay = 0.5}), rule<Adam>(AdamOptions{}),
        rule<AdamW>(AdamWOptions{}), rule<Adagrad>(AdagradOptions{}),
        rule<Adagrad>(AdagradOptions{.weight_decay = 0.5}), rule<RMSprop>(RMSpropOptions{})}) {
    EXPECT_TRUE(is_close(trained(make, true), trained(make, false)));
  }
}

TEST(RowSparseGradients, CostOnlyTheRowsTouched) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "It counts the CPU's memory.";
  using namespace optim;
  for (const MakeOptimizer& make : {rule<SGD>(SGDOptions{}), rule<Adagrad>(AdagradOptions{}),
                                    rule<SparseAdam>(SparseAdamOptions{})}) {
    const Tensor table = ones({100'000, 4}, {.requires_grad = true});
    const auto optimizer = make(table);
    for (int step = 0; step < 2; ++step) {
      reset_peak_memory_stats();
      optimizer->zero_grad();
      sum(rows_of(table, {step, 77'777})).backward();
      optimizer->step();
    }
    EXPECT_LT(memory_stats().peak - memory_stats().allocated, 10'000);
    EXPECT_EQ(sum(table != 1).item(), 12);
  }
}

TEST(Optimizers, FollowTheirFormulas) {
  const auto after_two_steps = [](const MakeOptimizer& make) {
    Tensor x = leaf(1);
    const auto optimizer = make(x);
    for (const double grad : {3, 4}) {
      x.set_grad(real(grad));
      optimizer->step();
    }
    return x;
  };
  using namespace optim;
  EXPECT_TRUE(
      holds(after_two_steps(rule<Adagrad>(AdagradOptions{.lr = 1, .lr_decay = 1, .eps = 0})),
            1 - 1 - 0.8 / 2));
  EXPECT_TRUE(holds(after_two_steps(rule<RMSprop>(
                        RMSpropOptions{.lr = 1, .alpha = 0.75, .eps = 0, .momentum = 0.5})),
                    1 - 2 - (1 + 4 / std::sqrt(0.75 * 2.25 + 4))));
  EXPECT_TRUE(holds(
      after_two_steps(rule<SparseAdam>(SparseAdamOptions{.lr = 1, .betas = {0, 0}, .eps = 1})),
      1 - 0.75 - 0.8));
}

}  // namespace
}  // namespace sievegrad::test
