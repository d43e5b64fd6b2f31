#include "support/checks.h"

namespace sievegrad::test {
namespace {

io::Value after_one_step(optim::Optimizer& optimizer) {
  sum(optimizer.param_groups()[0].params[0]).backward();
  optimizer.step();
  return io::checkpoint({.optimizer = &optimizer});
}

/// What a checkpoint without settings holds of plain SGD after three steps.
io::Value without_settings(std::int64_t state_number = 0) {
  const io::Dict group{
      {"lr", 0.5}, {"weight_decay", 0.0}, {"params", io::List{0}}, {"initial_lr", 8.0}};
  const io::Dict state{{state_number, io::Dict{{"step", 3}}}};
  return io::Dict{{"optimizer", io::Dict{{"state", state}, {"param_groups", io::List{group}}}},
                  {"lr_scheduler", io::Dict{{"last_epoch", 3}}},
                  {"rng", io::Value::tuple({0, 0})}};
}

TEST(Restore, RefusesTheStateOfAnotherOptimizerWhole) {
  optim::Adam saved({leaf({1, 2})}, {.lr = 0.5});
  const io::Value state = after_one_step(saved);
  const Tensor param = leaf({1, 2});
  optim::SGD sgd({param}, {.lr = 2});
  EXPECT_REFUSES(ValueError, "'betas'", io::restore({.optimizer = &sgd}, state));
  EXPECT_EQ(sgd.param_groups()[0].lr, 2);
  EXPECT_EQ(sgd.state(param).step, 0);
  optim::Adam other({param}, {.betas = {0.5, 0.999}});
  EXPECT_REFUSES(ValueError, "0.9, 0.999 in the checkpoint",
                 io::restore({.optimizer = &other}, state));
  EXPECT_REFUSES(ValueError, "'exp_avg'", io::restore({.optimizer = &other}, without_settings()));
  EXPECT_REFUSES(ValueError, "in no group", io::restore({.optimizer = &sgd}, without_settings(1)));
  optim::AdamW decoupled({param});
  EXPECT_REFUSES(ValueError, "decoupled", io::restore({.optimizer = &decoupled}, state));
}

TEST(Restore, GoesOnFromTheSavedRateWithOrWithoutSettings) {
  optim::SGD optimizer({leaf(1)}, {.lr = 8});
  optim::lr_scheduler::StepLR rates(optimizer, 2, 0.5);
  const io::Training training{.optimizer = &optimizer, .lr_scheduler = &rates};
  io::restore(training, without_settings());
  const io::Value saved = io::checkpoint(training);
  for (int round = 0; round < 2; ++round) {
    rates.step();
    EXPECT_EQ(rates.get_last_lr()[0], 0.25);
    io::restore(training, saved);
  }
  optim::lr_scheduler::StepLR slower(optimizer, 3, 0.5);
  EXPECT_REFUSES(ValueError, "'step_size' is 2", io::restore({.lr_scheduler = &slower}, saved));
}

TEST(Restore, KeepsOptimizerStateForAModelThatIsLoadedLater) {
  nn::SparseLinear first(6, 6, {.sparsity = 0.5, .bias = false});
  optim::Adam saved(first.parameters());
  const io::Value state = after_one_step(saved);
  nn::SparseLinear second(6, 6, {.sparsity = 0.5, .bias = false});
  optim::Adam optimizer(second.parameters());
  io::restore({.optimizer = &optimizer}, state);
  second.load_state_dict(first.state_dict());
  optimizer.follow_patterns();
  EXPECT_TRUE(equal(optimizer.state(second.weight()).tensors.at("exp_avg"),
                    saved.state(first.weight()).tensors.at("exp_avg")));
}

TEST(LoadStateDict, RefusesValuesThatWouldBeLost) {
  nn::Module model;
  const Tensor tied = model.register_parameter("a", leaf({1, 2}));
  model.register_parameter("b", tied);
  model.register_buffer("count", whole({0}));
  const Tensor nan = real({NAN, 3});
  EXPECT_REFUSES(ValueError, "tied",
                 model.load_state_dict({{"a", nan}, {"b", real({4, 3})}, {"count", whole({1})}}));
  EXPECT_REFUSES(DTypeError, "cannot hold",
                 model.load_state_dict({{"a", nan}, {"b", nan}, {"count", real({0.5})}}));
  EXPECT_TRUE(holds(tied, {1, 2}));
  model.load_state_dict({{"a", nan}, {"b", nan.clone()}, {"count", real({2})}});
  EXPECT_EQ(tied[1].item(), 3);
}

}  // namespace
}  // namespace sievegrad::test
