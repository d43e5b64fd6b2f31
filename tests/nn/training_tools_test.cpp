// What only C++ spells so: guards, dotted names, and schedules in a checkpoint. The Python tests
// compare the shared code with PyTorch.

#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

TEST(GeneratorGuard, DrawsApartFromTheGlobalNumbers) {
  manual_seed(3);
  const Tensor first = randn(5, on_device());
  const RngState before = get_rng_state();
  Generator own(3);
  {
    const GeneratorGuard drawing(own);
    EXPECT_TRUE(equal(randn(5, on_device()), first));
    EXPECT_FALSE(equal(randn(5, on_device()), first));
  }
  EXPECT_EQ(get_rng_state().draws, before.draws);
  randn(5, on_device());
  EXPECT_EQ(own.get_state().draws, 2U);
}

TEST(DefaultDType, IsThatOfOptionsThatNameNone) {
  set_default_dtype(float64);
  const Tensors made{tensor({0.1}), sparse::random({2, 2}, 0.5), sparse::empty({2, 2}),
                     nn::Linear(2, 2).weight(), nn::GRUCell(2, 2).gates().weight_hh};
  set_default_dtype(float32);
  for (const Tensor& x : made) EXPECT_EQ(x.dtype(), float64);
  EXPECT_EQ(made[0].item(), 0.1);
}

TEST(Backward, ReachesTheGivenInputsAlone) {
  const Tensor x = leaf({1, 2});
  const Tensor w = leaf({3, 4});
  const Tensor y = x * 2;
  autograd::backward({sum(y * w)}, {}, {}, {w, y});
  EXPECT_TRUE(holds(w.grad(), {2, 4}));
  EXPECT_TRUE(holds(y.grad(), {3, 4}));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_TRUE(y.retains_grad() && y.grad_fn() && !x.grad_fn());
}

TEST(Module, FindsItsMembersByDottedNames) {
  nn::Module model;
  const Tensor table = real({{1, 2}, {3, 4}});
  const auto inner = model.register_module("inner", nn::Module());
  const auto words = inner->register_module("words", nn::Embedding::from_pretrained(table));
  EXPECT_EQ(&model.get_submodule("inner.words"), words.get());
  EXPECT_TRUE(equal(model.get_parameter("inner.words.weight"), table));
  EXPECT_FALSE(words->weight().requires_grad());
  EXPECT_REFUSES(ValueError, "'lost'", model.get_submodule("inner.lost"));
  EXPECT_REFUSES(ValueError, "no buffer", model.get_buffer("inner.words.weight"));
}

TEST(MultiheadAttention, TakesKeysAndValuesOfOtherWidths) {
  nn::MultiheadAttention layer(4, 2,
                               {.dtype = float64, .device = test_device(), .kdim = 3, .vdim = 5});
  const auto rows = [](std::int64_t width) { return randn({6, width}, on_device()); };
  EXPECT_EQ(layer.forward(rows(4), rows(3), rows(5)).shape(), Shape({6, 4}));
  EXPECT_EQ(layer.prunable_weights().size(), 3U);
  EXPECT_REFUSES(ShapeError, "[4, 3]", layer.forward(rows(4), rows(4), rows(5)));
}

TEST(BinaryLosses, TakeThePlainOptionsToo) {
  const LossOptions summed{Reduction::Sum};
  const Tensor x = real({0, 0});
  EXPECT_TRUE(holds(nn::BCEWithLogitsLoss(summed)(x, x), 2 * std::log(2)));
  EXPECT_TRUE(holds(binary_cross_entropy(x + 0.5, x, summed), 2 * std::log(2)));
}

/// Trains for eight steps, straight through or with a new optimizer and schedule after four.
template <class Make, class Step>
Tensor trained(bool is_interrupted, const Make& make, const Step& step) {
  const ScratchFolder folder;
  const Tensor weight = leaf({1, -2});
  const int runs = is_interrupted ? 2 : 1;
  for (int run = 0; run < runs; ++run) {
    optim::Adam optimizer({weight}, {.lr = 0.1, .amsgrad = true});
    const auto rates = make(optimizer);
    const io::Training training{.optimizer = &optimizer, .lr_scheduler = rates.get()};
    if (run > 0) io::restore(training, load(folder.path() / "run"));
    for (int i = 0; i < 8 / runs; ++i) {
      optimizer.zero_grad();
      sum(square(weight)).backward();
      optimizer.step();
      step(*rates);
    }
    save(io::checkpoint(training), folder.path() / "run");
  }
  return weight;
}

TEST(Checkpoint, ResumesACycledMomentumAndAPlateau) {
  using namespace optim::lr_scheduler;
  const auto cycle = [](optim::Optimizer& given) {
    return std::make_unique<OneCycleLR>(given, 0.3, 10);
  };
  const auto next = [](OneCycleLR& rates) { rates.step(); };
  EXPECT_TRUE(equal(trained(true, cycle, next), trained(false, cycle, next)));
  const auto plateau = [](optim::Optimizer& given) {
    return std::make_unique<ReduceLROnPlateau>(given, PlateauOptions{.patience = 3});
  };
  const auto stall = [](ReduceLROnPlateau& rates) { rates.step(1); };
  EXPECT_TRUE(equal(trained(true, plateau, stall), trained(false, plateau, stall)));
}

TEST(Schedules, RefuseWhatTheyCannotDo) {
  using namespace optim::lr_scheduler;
  optim::Adagrad optimizer({leaf(1)});
  EXPECT_REFUSES(ValueError, "cycle_momentum", OneCycleLR(optimizer, 0.1, 5));
  const std::shared_ptr<LRScheduler> plateau = std::make_shared<ReduceLROnPlateau>(optimizer);
  EXPECT_REFUSES(ValueError, "step(metric)", plateau->step());
  EXPECT_REFUSES(ValueError, "by itself", ChainedScheduler(optimizer, {plateau}));
}

}  // namespace
}  // namespace sievegrad::test
