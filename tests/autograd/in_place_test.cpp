#include "support/checks.h"

namespace sievegrad::test {
namespace {

TEST(InPlace, IsDifferentiableEvenAgainstItself) {
  const Tensor x = leaf({2, 3});
  const Tensor y = x + 0;
  y *= y;
  y -= x;
  EXPECT_TRUE(holds(y, {2, 6}));
  sum(y).backward();
  EXPECT_TRUE(holds(x.grad(), {3, 5}));
}

TEST(InPlace, WorksOnResultsThatWereReshapedInside) {
  const Tensor x = leaf({{1, 2}});
  for (const Tensor& y : {matmul(x, x.t()), linear(x, sparse_leaf({{1, 0}})), sum(x, 1), mean(x)}) {
    y += 1;
    EXPECT_TRUE(y.requires_grad());
  }
}

TEST(InPlace, AssignmentsFillABufferAndCutTheOldGradient) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor buffer = zeros(3, on_device());
  for (int i = 0; i < 3; ++i) buffer.index_put_({i}, x[2 - i] * (i + 1));
  buffer.index_put_({1}, 7);
  EXPECT_TRUE(holds(buffer, {3, 7, 3}));
  sum(buffer * real({1, 10, 100})).backward();
  EXPECT_TRUE(holds(x.grad(), {300, 0, 1}));
}

TEST(InPlace, FillingLeavesAZeroGradient) {
  const Tensor x = leaf({1, 2});
  sum((x * 2).fill_(5)).backward();
  EXPECT_TRUE(holds(x.grad(), {0, 0}));
}

TEST(InPlace, OlderViewsFollowTheirBase) {
  const Tensor x = leaf({{1, 2}, {3, 4}});
  const Tensor base = zeros({2, 2}, on_device());
  const Tensor column = base.t()[1];
  base += x;
  base *= x;
  sum(column).backward();
  EXPECT_TRUE(holds(column, {4, 16}));
  EXPECT_TRUE(holds(x.grad(), {{0, 4}, {0, 8}}));
}

TEST(InPlace, ReadsOverlappingOperandsBeforeWriting) {
  const Tensor x = real({{1, 2}, {3, 4}});
  x += x.t();
  EXPECT_TRUE(holds(x, {{2, 5}, {5, 8}}));
  const Tensor y = real({1, 2, 3, 4});
  y.index_put_({Slice{.start = 1}}, slice(y, 0, {.stop = 3}));
  EXPECT_TRUE(holds(y, {1, 1, 2, 3}));
}

TEST(InPlace, ChangingASavedTensorIsAnErrorAndChangesNoGradient) {
  const Tensor x = leaf({1, 2});
  const Tensor factor = real({3, 4});
  const Tensor y = x * factor + x;
  factor[0].zero_();
  EXPECT_REFUSES(AutogradError, "that mul saved for its gradient has since been changed",
                 sum(y).backward());
  EXPECT_FALSE(x.grad().defined());
  EXPECT_REFUSES(AutogradError, "exp saved", sum(exp(x) += 1).backward());
}

TEST(InPlace, ChangingWhatNoGradientReadsIsFine) {
  const Tensor x = leaf({1, 2});
  const Tensor scaled = x * 2;
  const Tensor y = sum(scaled * real({3, 4}));
  scaled.zero_();
  y.backward();
  EXPECT_TRUE(holds(x.grad(), {6, 8}));
}

TEST(InPlace, WritesThroughAChainOfViewsReachTheBaseAndItsOtherViews) {
  const Tensor x = leaf({{1, 2}, {3, 4}});
  const Tensor y = x + 0;
  const Tensor row = y[1];
  y.t()[0] *= diagonal(x);
  diagonal(y) += 10;
  EXPECT_TRUE(holds(y, {{11, 2}, {12, 14}}));
  sum(row * real({1, 100})).backward();
  EXPECT_TRUE(holds(x.grad(), {{0, 0}, {4, 103}}));
}

TEST(InPlace, WritesThroughViewsHaveSecondDerivatives) {
  const auto function = [](const Tensors& in) {
    const Tensor y = zeros({3, 3}, on_device());
    y[0].copy_(sin(in[0]));
    diagonal(y) *= in[0];
    slice(flatten(y), 0, {.start = 2, .stop = 7, .step = 2}) += in[0] * in[0];
    index_put_(y.t(), {whole({2})}, exp(in[0]), true);
    return Tensors{y * y};
  };
  EXPECT_TRUE(autograd::gradgradcheck(function, {leaf({0.5, -1, 2})}));
}

TEST(InPlace, AWriteThroughAMaskedViewKeepsTheGradientOfAbsentEntries) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x + 0;
  masked::as_masked_tensor(y, y > 1) *= 5;
  EXPECT_TRUE(holds(y, {1, 10}));
  sum(y).backward();
  EXPECT_TRUE(holds(x.grad(), {1, 5}));
}

TEST(InPlace, RefusesACopyThatStandsForAViewWhileTheOriginalExists) {
  Tensor a = sparse_leaf({{1, 2}, {0, 3}}).detach();
  const Tensor row = a[0];
  EXPECT_REFUSES(ValueError, "stands for a view", row *= 2);
  EXPECT_REFUSES(ValueError, "stands for a view", row.values().zero_());
  EXPECT_REFUSES(ValueError, "stands for a view", a.to_sparse_coo().t()[0].zero_());
  EXPECT_TRUE(holds(row.clone() *= 2, {2, 4}));
  a = {};
  EXPECT_TRUE(holds(row *= 2, {2, 4}));
}

TEST(InPlace, RefusesLeavesAndTheirViewsOutsideNoGradMode) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * 2;
  const Tensor plain = real({1, 2});
  const Tensor untracked = [&] {
    const NoGradGuard no_grad;
    return y[0];
  }();
  EXPECT_REFUSES(AutogradError, "add_: cannot write to a leaf", x += 1);
  EXPECT_REFUSES(AutogradError, "a view of a leaf", x[0].zero_());
  EXPECT_REFUSES(AutogradError, "taken in no-grad mode", untracked += 1);
  EXPECT_REFUSES(ValueError, "share elements", expand(plain, {2, 2}) += 1);
  EXPECT_REFUSES(DTypeError, "cannot hold", whole({1}) *= 0.5);
  const NoGradGuard no_grad;
  x[0] += 4;
  EXPECT_TRUE(holds(x, {5, 2}));
}

TEST(InPlace, BackwardNoticesTheHostsWriteToItsOwnMemory) {
  std::vector<float> memory{1, 2, 3};
  const Tensor w = ones(3).requires_grad_();
  const Tensor loss = sum(w * from_blob(memory.data(), 3, float32));
  std::swap(memory[0], memory[2]);
  EXPECT_REFUSES(AutogradError, "changed in place", loss.backward());
}

TEST(InPlace, BackwardOverwritesNoGradientThatIsStillInUse) {
  const Tensor x = real({-1, 2}).requires_grad_();
  const Tensor seed = real({3, 4});
  const Tensor y = relu(x);
  Tensor seen;
  y.register_hook([&](const Tensor& grad) { return seen = grad; });
  // The sum hands one array to both of its terms.
  ((y + neg(relu(-x))) * 2).backward(seed);
  relu(x).backward(seed);
  EXPECT_TRUE(holds(seen, {6, 8}));
  EXPECT_TRUE(holds(seed, {3, 4}));
  EXPECT_TRUE(holds(x.grad(), {6, 12}));
}

TEST(InPlace, NeverChangesAPattern) {
  const Tensor a = sparse_leaf({{1, 2, 0}}).detach();
  a += sparse_leaf({{0, 5, 0}}).detach();
  a *= sparse_leaf({{0, 2, 9}}).detach();
  EXPECT_TRUE(holds(a.values(), {0, 14}));
  a.values() += 1;
  EXPECT_TRUE(holds(a, {{1, 15, 0}}));
  EXPECT_REFUSES(LayoutError, "never changes a pattern", a += sparse_leaf({{0, 0, 1}}));
  EXPECT_REFUSES(LayoutError, "never changes a pattern", a.copy_(real({{1, 1, 1}})));
  EXPECT_REFUSES(LayoutError, "would fill", a += 1);
}

}  // namespace
}  // namespace sievegrad::test
