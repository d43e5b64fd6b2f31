// A GPU checks indices without waiting, and raises the error at its next wait.

#include <gmock/gmock.h>
#include <sievegrad/sievegrad.h>

#include <future>

namespace sievegrad {
namespace {

constexpr Device gpu(DeviceType::Cuda);

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

TEST(LateErrors, AreThoseOfTheCpu) {
  const std::vector<std::function<Tensor(const Tensor&, const Tensor&)>> calls{
      [](const Tensor& x, const Tensor& bad) { return embedding(bad, x); },
      [](const Tensor& x, const Tensor& bad) { return cross_entropy(x, flatten(bad)); },
      [](const Tensor& x, const Tensor& bad) { return nll_loss(x, flatten(bad)); },
      [](const Tensor& x, const Tensor& bad) { return gather(x, 1, bad); },
      [](const Tensor& x, const Tensor&) { return binary_cross_entropy(x * 3, x); }};
  for (const auto& call : calls) {
    const auto error_on = [&](Device device) {
      const Tensor bad = tensor({{0, 2}, {7, -3}}, {int64, device});
      return error_of([&] { sum(call(ones({4, 3}, {.device = device}), bad)).item(); });
    };
    EXPECT_THAT(error_on(cpu), testing::HasSubstr("must"));
    EXPECT_THAT(error_on(gpu), testing::StartsWith(error_on(cpu)));
    cuda::synchronize();
  }
}

template <class Optimizer>
void expect_no_step_after_a_bad_label(DType dtype) {
  nn::Linear layer(4, 3, {.dtype = dtype, .device = gpu});
  Optimizer optimizer(layer.parameters());
  const Tensor x = randn({2, 4}, {dtype, gpu});
  const auto step = [&](std::int64_t label) {
    optimizer.zero_grad();
    cross_entropy(layer(x), full(2, label, {int64, gpu})).backward();
    optimizer.step();
  };
  const auto all_numbers = [&] {
    std::vector<std::vector<double>> numbers{layer.weight().to_vector(), layer.bias().to_vector()};
    for (const auto& entry : optimizer.state(layer.weight()).tensors) {
      numbers.push_back(entry.second.to_vector());
    }
    return numbers;
  };
  step(1);
  const auto before = all_numbers();
  step(3);
  step(2);
  EXPECT_THROW(cuda::synchronize(), IndexError);
  EXPECT_EQ(all_numbers(), before);
  step(2);
  EXPECT_NE(all_numbers(), before);
}

TEST(LateErrors, StopEveryOptimizerUntilTheyAreRaised) {
  for (const DType dtype : {float32, bfloat16}) {
    expect_no_step_after_a_bad_label<optim::SGD>(dtype);
    expect_no_step_after_a_bad_label<optim::Adam>(dtype);
    expect_no_step_after_a_bad_label<optim::Adagrad>(dtype);
    expect_no_step_after_a_bad_label<optim::RMSprop>(dtype);
  }
}

struct Lookups {
  Tensor table = ones({3, 2}, {.device = gpu, .requires_grad = true});
  optim::SGD optimizer{{table}, {.lr = 1}};

  Tensor loss(std::int64_t row) const { return sum(embedding(full(1, row, {int64, gpu}), table)); }
};

TEST(LateErrors, SpoilGradientsUntilTheyAreCleared) {
  for (const bool in_place : {false, true}) {
    Lookups model;
    model.loss(3).backward();
    EXPECT_THROW(cuda::synchronize(), IndexError);
    model.loss(1).backward();
    EXPECT_THROW(model.optimizer.step(), AutogradError);
    in_place ? void(model.table.grad().fill_(0)) : model.optimizer.zero_grad();
    model.loss(1).backward();
    model.optimizer.step();
    EXPECT_THAT(model.table.to_vector(), testing::ElementsAre(1, 1, 0, 0, 1, 1));
  }
}

TEST(LateErrors, ReachTheirOwnThreadWhenAnotherWaitsFirst) {
  Lookups model;
  const Tensor loss = model.loss(3);
  EXPECT_THROW(std::async(std::launch::async, [] { cuda::synchronize(); }).get(), IndexError);
  loss.backward();
  EXPECT_THROW(model.optimizer.step(), IndexError);
  EXPECT_THROW(model.optimizer.step(), AutogradError);
  EXPECT_EQ(model.table.to_vector(), std::vector<double>(6, 1));
}

TEST(LateErrors, ComeBeforeAnUpdateByHand) {
  const Tensor table = ones({3, 2}, {.device = gpu, .requires_grad = true});
  const Tensor bad = full(1, 3, {int64, gpu});
  sum(embedding(bad, table)).backward();
  const NoGradGuard no_grad;
  EXPECT_THROW(table -= table.grad(), IndexError);
  EXPECT_THROW(table.set_data(table + sum(embedding(bad, table))), IndexError);
  EXPECT_EQ(table.to_vector(), std::vector<double>(6, 1));
}

}  // namespace
}  // namespace sievegrad
