#include "support/checks.h"

// The expected rates are those of the same programs in PyTorch.

namespace sievegrad::test {
namespace {

using namespace optim::lr_scheduler;

/// The first group's rate before each of `count` steps of all the schedules.
Tensor rates_over(int count, const std::vector<LRScheduler*>& schedules) {
  std::vector<double> seen;
  for (; count > 0; --count) {
    seen.push_back(schedules[0]->get_last_lr()[0]);
    for (LRScheduler* schedule : schedules) schedule->step();
  }
  return tensor(seen, {float64});
}

TEST(LearningRates, ChainedSchedulesMultiply) {
  optim::SGD apart({leaf(1)}, {.lr = 8});
  LinearLR warm_up(apart, 0.25, 1, 2);
  CosineAnnealingLR cosine(apart, 3);
  EXPECT_TRUE(holds(rates_over(6, {&warm_up, &cosine}), {2, 3.75, 2, 0, 2, 6}, 1e-12));
  optim::SGD together({leaf(1)}, {.lr = 8});
  ChainedScheduler chain(together, {std::make_shared<LinearLR>(together, 0.25, 1, 2),
                                    std::make_shared<CosineAnnealingLR>(together, 3)});
  EXPECT_TRUE(holds(rates_over(6, {&chain}), {2, 3.75, 2, 0, 2, 6}, 1e-12));
}

TEST(LearningRates, ARateThatIsSetByHandLasts) {
  optim::SGD optimizer({leaf(1)}, {.lr = 8});
  optimizer.add_param_group({leaf(1)}, {.lr = 4});
  SequentialLR rates(optimizer,
                     {std::make_shared<StepLR>(optimizer, 2, 0.5),
                      std::make_shared<MultiStepLR>(optimizer, std::vector<Int>{1, 1}, 0.5)},
                     {4});
  optimizer.param_groups()[0].lr = 1;
  EXPECT_TRUE(holds(rates_over(6, {&rates}), {1, 1, 0.5, 0.5, 8, 2}));
  EXPECT_EQ(rates.get_last_lr()[1], 1);
}

TEST(LearningRates, ResumeFromRestoredRatesOrElseJump) {
  optim::SGD optimizer({leaf(1)}, {.lr = 8});
  optimizer.add_param_group({leaf(1)});
  StepLR rates(optimizer, 2, 0.5);
  rates.set_last_epoch(3);
  optimizer.param_groups()[0].lr = 1;
  rates.step();
  EXPECT_EQ(rates.get_last_lr(), std::vector({0.5, 2.0}));
  rates.step(2);
  EXPECT_EQ(rates.get_last_lr(), std::vector({4.0, 4.0}));
}

TEST(LearningRates, AWarmUpMayStartAtZero) {
  optim::SGD optimizer({leaf(1)}, {.lr = 8});
  LinearLR rates(optimizer, 0, 1, 4);
  EXPECT_TRUE(holds(rates_over(6, {&rates}), {0, 2, 4, 6, 8, 8}, 1e-12));
}

TEST(LearningRates, AFunctionScalesTheInitialRate) {
  optim::SGD optimizer({leaf(1)}, {.lr = 8});
  LambdaLR rates(optimizer, [](Int steps) { return 1.0 / static_cast<double>(steps + 2); });
  optimizer.add_param_group({leaf(1)}, {.lr = 16});
  EXPECT_TRUE(holds(rates_over(2, {&rates}), {4, 8.0 / 3}, 1e-12));
  EXPECT_EQ(rates.get_last_lr(), std::vector({2.0, 4.0}));
  EXPECT_REFUSES(ValueError, "0 functions for 2 groups",
                 LambdaLR(optimizer, std::vector<LambdaLR::Factor>()));
  StepLR other(optimizer, 2);
  EXPECT_REFUSES(ValueError, "which this one lacks",
                 io::restore({.lr_scheduler = &rates}, io::checkpoint({.lr_scheduler = &other})));
}

TEST(LearningRates, PartsOfAnotherOptimizerAreRefused) {
  optim::SGD own({leaf(1)});
  optim::SGD other({leaf(1)});
  EXPECT_REFUSES(ValueError, "its own optimizer",
                 SequentialLR(own, {std::make_shared<StepLR>(other, 2)}, {}));
}

}  // namespace
}  // namespace sievegrad::test
