#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace optim;

void descend(Optimizer& optimizer, const Tensor& param, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    sum(pow(param, 3)).backward();
    optimizer.step();
  }
}

/// Three steps on sum(p^3) from (1, -2), strided and sparse, end where PyTorch's do.
template <class Kind, class Options>
void expect_steps(const Options& options, const Literal& expected) {
  for (const Tensor& param : {leaf({1, -2}), sparse_leaf({{0, 1}, {-2, 0}})}) {
    Kind optimizer({param}, options);
    descend(optimizer, param, 3);
    EXPECT_TRUE(holds(param.flat_values(), expected, 1e-10));
    for (const auto& entry : optimizer.state(param).tensors)
      EXPECT_TRUE(same_pattern(entry.second, param));
  }
}

TEST(Optimizers, MatchPyTorch) {
  expect_steps<SGD>(SGDOptions{.lr = 0.01}, {0.915164908494, -2.40736002045});
  expect_steps<SGD>(SGDOptions{.lr = 0.01, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1},
                    {0.850750154623, -2.64956700492});
  expect_steps<SGD>(SGDOptions{.lr = 0.01, .momentum = 0.9, .nesterov = true},
                    {0.781587621012, -3.20399047946});
  expect_steps<Adam>(AdamOptions{.lr = 0.1, .weight_decay = 0.5}, {0.703699282622, -2.30049617993});
  expect_steps<AdamW>(AdamWOptions{.lr = 0.1, .betas = {0.5, 0.9}},
                      {0.710191781537, -2.29798504971});
}

TEST(Optimizers, UpdateAParameterWithAnyStrides) {
  const Tensor param = real({{1, 2}, {3, 4}}).t().requires_grad_();
  SGD optimizer({param}, {.lr = 1});
  param.backward(real({{1, 0}, {2, 0}}));
  optimizer.step();
  EXPECT_TRUE(holds(param, {{0, 3}, {0, 4}}));
}

TEST(Optimizers, GroupsHaveTheirOwnRatesAndSkipMissingGradients) {
  const Tensors params{leaf(1), leaf(1), leaf(1)};
  SGD optimizer({params[0], params[2]}, {.lr = 0.5, .weight_decay = 1});
  optimizer.add_param_group({params[1]}, {.lr = 0.25});
  (params[0] + params[1]).backward();
  optimizer.step();
  EXPECT_TRUE(holds(stack(params), {0, 0.5, 1}));
}

TEST(Optimizers, AStepMakesOlderGraphsStale) {
  const Tensor param = leaf(2);
  const Tensor old = param * param;
  Adam optimizer({param});
  descend(optimizer, param, 1);
  EXPECT_REFUSES(AutogradError, "changed in place", old.backward());
}

TEST(Optimizers, StateFollowsAConvertedModel) {
  nn::SparseLinear layer(4, 4, {.sparsity = 0.5});
  Adam optimizer(layer.parameters());
  descend(optimizer, layer.weight(), 1);
  layer.to(float64);
  layer.to(test_device());
  descend(optimizer, layer.weight(), 1);
  const Tensor& mean = optimizer.state(layer.weight()).tensors.at("exp_avg");
  EXPECT_EQ(mean.dtype(), float64);
  EXPECT_EQ(mean.device(), test_device());
}

TEST(Optimizers, RefuseSenselessSettings) {
  const Tensor p = leaf(1);
  EXPECT_REFUSES(ValueError, "lr is -1", SGD({p}, {.lr = -1}));
  EXPECT_REFUSES(ValueError, "nesterov needs", SGD({p}, {.nesterov = true}));
  EXPECT_REFUSES(ValueError, "beta is 1", Adam({p}, {.betas = {0.9, 1}}));
  EXPECT_REFUSES(ValueError, "given twice", Adam({p, p}));
  EXPECT_REFUSES(ValueError, "no parameters", Adam(Tensors{}));
  EXPECT_REFUSES(ValueError, "not a leaf", Adam({p * 2}));
}

TEST(LearningRates, FollowTheirFormulas) {
  const auto rates = [](lr_scheduler::LRScheduler&& schedule) {
    std::vector<double> seen;
    for (int step = 0; step < 4; ++step) {
      schedule.step();
      seen.push_back(schedule.get_last_lr()[0]);
    }
    return tensor(seen);
  };
  SGD stepped({leaf(1)}, {.lr = 1});
  EXPECT_TRUE(holds(rates(lr_scheduler::StepLR(stepped, 2, 0.5)), {1, 0.5, 0.5, 0.25}));
  SGD annealed({leaf(1)}, {.lr = 5});
  EXPECT_TRUE(holds(rates(lr_scheduler::CosineAnnealingLR(annealed, 3, 1)), {4, 2, 1, 2}));
}

}  // namespace
}  // namespace sievegrad::test
