#include "support/checks.h"

namespace sievegrad::test {
namespace {

Tensor gradient_of(const std::function<Tensor(const Tensor&)>& function, const Literal& at) {
  const Tensor x = leaf(at);
  sum(function(x)).backward();
  return x.grad();
}

TEST(Gelu, TanhEstimateHasASlopeWhereTheSquareOverflows) {
  for (const auto& [dtype, far] : {std::pair{float32, 1e20}, {bfloat16, 1e20}, {float64, 1e200}}) {
    const Tensor x = tensor({far, -far, 50.0, -50.0}, on_device(dtype)).requires_grad_();
    const Tensor total = sum(gelu(x, {.approximate = GeluApproximation::Tanh}));
    EXPECT_TRUE(holds(autograd::grad({total}, {x}, {.retain_graph = true})[0], {1, 0, 1, 0}));
    const Tensor slopes = autograd::grad({total}, {x}, {.create_graph = true})[0];
    EXPECT_TRUE(holds(slopes, {1, 0, 1, 0}));
    EXPECT_TRUE(holds(autograd::grad({sum(slopes)}, {x})[0], {0, 0, 0, 0}));
  }
}

TEST(Promotion, FollowsPyTorch) {
  const auto of = [](DType dtype, const Shape& shape = 1) { return ones(shape, on_device(dtype)); };
  EXPECT_EQ((of(float16) + of(bfloat16)).dtype(), float32);
  EXPECT_EQ((of(int64) + of(float16)).dtype(), float16);
  EXPECT_EQ((of(float32) + of(float64, {})).dtype(), float32);
  EXPECT_EQ((of(int32) + of(float64, {})).dtype(), float64);
  EXPECT_EQ((of(int8) + 1).dtype(), int8);
  EXPECT_EQ((of(boolean) + 1).dtype(), int64);
  EXPECT_EQ((of(int32) * 0.5).dtype(), float32);
  EXPECT_EQ((of(int64) / of(int64)).dtype(), float32);
  EXPECT_EQ(exp(of(uint8)).dtype(), float32);
  EXPECT_EQ(sum(of(uint8)).dtype(), int64);
  EXPECT_EQ(cat({of(int8), of(float16)}).dtype(), float16);
  EXPECT_REFUSES(DTypeError, "float32 and float64", matmul(of(float32), of(float64)));
  EXPECT_REFUSES(DTypeError, "mean: takes a floating", mean(of(int64)));
}

TEST(Promotion, NumbersOutsideADtypeKeepTheirMeaning) {
  EXPECT_TRUE(holds(tensor({44}, on_device(uint8)) == 300, {false}));
  EXPECT_TRUE(holds(tensor({1000}, on_device(float16)) / 1e5, {0.01}, 1e-4));
  EXPECT_REFUSES(ValueError, "outside the range", maximum(tensor({44}, on_device(uint8)), 300));
}

constexpr std::int64_t odd_beyond_doubles = (std::int64_t{1} << 53) + 1;

TEST(NumberRange, ConstructorsRefuseWhatTheDtypeCannotHold) {
  EXPECT_REFUSES(ValueError, "not a whole number", full(1, 2.5, on_device(int64)));
  EXPECT_REFUSES(ValueError, "range of float16", tensor({1e5}, on_device(float16)));
  EXPECT_REFUSES(ValueError, "300 is outside", tensor(std::vector{1.0, 300.0}, on_device(uint8)));
  EXPECT_REFUSES(ValueError, "range of int64", full(1, UINT64_MAX, on_device()));
  EXPECT_REFUSES(ValueError, "whole start and step", arange(0.5, 3, 1, on_device(int64)));
  EXPECT_REFUSES(ValueError, "300 is outside",
                 sparse_coo_tensor(whole({{0, 1}}), whole({1, 300}), 2, on_device(uint8)));
}

TEST(NumberRange, LargeIntegersStayExact) {
  const Tensor mixed = tensor({odd_beyond_doubles, 1.0}, on_device(int64));
  EXPECT_EQ(amax(mixed).item<std::int64_t>(), odd_beyond_doubles);
  EXPECT_EQ(amax(clamp(mixed + 5, {}, odd_beyond_doubles)).item<std::int64_t>(),
            odd_beyond_doubles);
  EXPECT_TRUE(holds(mixed > 0x1p53, {1, 0}));
}

TEST(NumberRange, ReadingRefusesATypeThatIsTooNarrow) {
  EXPECT_REFUSES(ValueError, "range of int32", whole(odd_beyond_doubles).item<std::int32_t>());
  EXPECT_EQ(real(7.0).item<std::int32_t>(), 7);
}

TEST(NumberRange, LossTargetsAreProbabilities) {
  EXPECT_REFUSES(ValueError, "target", binary_cross_entropy(real({0.5}), real({-1})));
  EXPECT_REFUSES(ValueError, "target", binary_cross_entropy_with_logits(real({0.5}), real({-1})));
  EXPECT_REFUSES(ValueError, "target", cross_entropy(real({0, 0}), real({3, 1})));
}

TEST(ImpossibleRow, GetsNoGradientWhereItIsNotUsed) {
  const Tensor x = leaf({{-HUGE_VAL, -HUGE_VAL}, {0, std::log(3)}});
  logsumexp(logsumexp(x, 1), 0).backward();
  EXPECT_TRUE(holds(x.grad(), {{0, 0}, {0.25, 0.75}}));
  x.set_grad({});
  cross_entropy(x, whole({-100, 0})).backward();
  EXPECT_TRUE(holds(x.grad(), {{0, 0}, {-0.75, 0.75}}));
}

TEST(Integers, DivideAsInPython) {
  EXPECT_TRUE(holds(floor_divide(whole({7, -7}), 2), {3, -4}));
  EXPECT_TRUE(holds(remainder(whole({7, -7}), -2), {-1, -1}));
  EXPECT_TRUE(holds(matmul(whole({{1, 2}}), whole({3, 4})), {11}));
  EXPECT_REFUSES(ValueError, "holds a zero", remainder(whole({1}), 0));
}

TEST(Logic, TreatsNonzeroAsTrue) {
  const Tensor x = real({0, 2, NAN, -INFINITY});
  EXPECT_TRUE(holds(logical_not(x), {1, 0, 0, 0}));
  EXPECT_TRUE(holds(logical_and(x, isfinite(x)), {0, 1, 0, 0}));
  EXPECT_TRUE(holds(logical_or(isnan(x), x >= 2), {0, 1, 1, 0}));
  EXPECT_TRUE(holds(any(real({{0, 0}, {0, 3}}), 1), {0, 1}));
  EXPECT_TRUE(holds(all(real({{1, 2}, {0, 3}}), 1), {1, 0}));
  EXPECT_TRUE(holds(all(zeros(0, on_device())), true));
  EXPECT_FALSE(allclose(x, x));
  EXPECT_TRUE(allclose(x + 1e-9, x, {.equal_nan = true}));
  EXPECT_FALSE(allclose(real(1), real(INFINITY)));
  EXPECT_FALSE(equal(sparse_leaf({{1, 0}}), sparse_leaf({{1, 2}})));
}

TEST(Ties, ShareTheGradient) {
  EXPECT_TRUE(holds(gradient_of([](const auto& x) { return amax(x); }, {3, 1, 3}), {0.5, 0, 0.5}));
  EXPECT_TRUE(
      holds(gradient_of([](const auto& x) { return minimum(x, 1); }, {0, 1, 2}), {1, 0.5, 0}));
  EXPECT_TRUE(
      holds(gradient_of([](const auto& x) { return clamp(x, 0, 1); }, {0, 1, 2}), {1, 1, 0}));
  EXPECT_TRUE(holds(argmax(real({{1, 5}, {5, 2}})), 1));
}

TEST(Zeros, GiveFiniteGradients) {
  EXPECT_TRUE(holds(gradient_of([](const auto& x) { return prod(x); }, {2, 0, 3}), {0, 6, 0}));
  EXPECT_TRUE(holds(gradient_of([](const auto& x) { return pow(x, 0); }, {0, 2}), {0, 0}));
  EXPECT_TRUE(holds(gradient_of([](const auto& x) { return pow(0, x); }, {2}), {0}));
  EXPECT_TRUE(holds(gradient_of([](const auto& x) { return norm(x); }, {0, 0}), {0, 0}));
  EXPECT_TRUE(holds(gradient_of([](const auto& x) { return relu(x) + abs(x); }, {0}), {0}));
  const auto logit_loss = [](In in) {
    return Tensors{binary_cross_entropy_with_logits(in[0], real({1}))};
  };
  EXPECT_TRUE(autograd::gradgradcheck(logit_loss, {leaf({0})}));
}

TEST(Extremes, DoNotOverflow) {
  EXPECT_TRUE(holds(softmax(real({1e4, -INFINITY, 1e4}), 0), {0.5, 0, 0.5}));
  EXPECT_TRUE(holds(logsumexp(real({{1e4, 0}, {-INFINITY, -INFINITY}}), 1), {1e4, -INFINITY}));
  EXPECT_TRUE(holds(binary_cross_entropy_with_logits(real({1e4, -1e4}), real({0, 0})), 5e3));
  EXPECT_TRUE(holds(binary_cross_entropy(real({0, 1}), real({1, 1})), 50));
  EXPECT_TRUE(holds(mean(full(4096, 100, on_device(float16))), 100));
  EXPECT_REFUSES(ValueError, "with_logits", binary_cross_entropy(real({2}), real({1})));
}

}  // namespace
}  // namespace sievegrad::test
