#include "support/checks.h"

namespace sievegrad::test {
namespace {

using autograd::grad;

TEST(Backward, SumsOverUsesAndPasses) {
  const Tensor x = leaf({1, 2});
  const Tensor shared = x * 3;
  sum(shared * shared + shared + x).backward();
  EXPECT_TRUE(holds(x.grad(), {22, 40}));
  sum(x).backward();
  EXPECT_TRUE(holds(x.grad(), {23, 41}));
  x.set_grad({});
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, SparseLeafUsedManyWaysGetsOneGradientOnItsPattern) {
  const Tensor a = sparse_leaf({{1, 0, 2}, {0, 3, 0}});
  sum(matmul(a, real({{1, 2}, {3, 4}, {5, 6}})) * real({{1, 2}, {3, 4}})).backward();
  EXPECT_TRUE(holds(a.grad(), {{5, 0, 17}, {0, 25, 0}}));
  (sum(a.to_dense()) + sum(a.t().to_sparse_csr()) + sum(a.values())).backward();
  EXPECT_TRUE(same_pattern(a.grad(), a));
  EXPECT_TRUE(holds(a.grad().values(), {8, 20, 28}));
}

TEST(Backward, ProjectsSeedsAndAssignedGradients) {
  const Tensor a = sparse_leaf({{1, 0}, {0, 3}});
  (a * 2).backward(real({{5, 6}, {0, 0}}).to_sparse_csc());
  EXPECT_TRUE(holds(a.grad().values(), {10, 0}));
  a.set_grad(tensor({{1, 2}, {3, 4}}, on_device(float32)));
  EXPECT_TRUE(holds(a.grad().values(), {1, 4}));
  EXPECT_EQ(a.grad().dtype(), float64);
  EXPECT_REFUSES(ShapeError, "has shape [2]", a.set_grad(real({1, 2})));
}

TEST(Backward, GradientsShareNoMemory) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor seed = real({1, 1});
  (a + b).backward(seed);
  a.grad() *= 5;
  EXPECT_TRUE(holds(b.grad(), {1, 1}));
  const Tensors grads = grad({a + b}, {a, b}, {.grad_outputs = {seed}});
  grads[0].zero_();
  EXPECT_TRUE(holds(grads[1], {1, 1}));
  EXPECT_TRUE(holds(seed, {1, 1}));
}

TEST(Backward, SlicesAddIntoOneGradient) {
  const Tensor x = leaf({{1, 2}, {3, 4}, {5, 6}});
  const Tensor twin = leaf({{0, 0}, {0, 0}, {0, 0}});
  (sum(x[0]) + sum(x + twin) + sum(slice(x, 0, {.step = 2}) * 10) + x[2][1]).backward();
  EXPECT_TRUE(holds(x.grad(), {{12, 12}, {1, 1}, {11, 12}}));
  EXPECT_TRUE(holds(twin.grad(), {{1, 1}, {1, 1}, {1, 1}}));
}

TEST(Backward, FreesTheGraphUnlessRetained) {
  const Tensor x = leaf(3);
  const Tensor y = x * x;
  y.backward({}, {.retain_graph = true});
  y.backward();
  EXPECT_REFUSES(AutogradError, "retain_graph", (y + x).backward());
  EXPECT_TRUE(holds(x.grad(), 12));
}

TEST(Backward, ExplainsWhatItCannotStartFrom) {
  EXPECT_REFUSES(AutogradError, "does not require grad", real(1).backward());
  EXPECT_REFUSES(AutogradError, "shape [2] needs a gradient", leaf({1, 2}).backward());
  EXPECT_REFUSES(ShapeError, "has shape [1]", leaf({1, 2}).backward(real({1})));
}

TEST(Backward, CreateGraphDifferentiatesAgainAndLeaksNothing) {
  const std::int64_t before = memory_stats().allocated;
  {
    const Tensor x = tensor(2.0, {.requires_grad = true});
    pow(x, 4).backward({}, {.create_graph = true});
    const Tensor second = grad({x.grad()}, {x}, {.create_graph = true})[0];
    EXPECT_TRUE(holds(second, 48));
    EXPECT_TRUE(holds(grad({second}, {x})[0], 48));
  }
  EXPECT_EQ(memory_stats().allocated, before);
}

TEST(Grad, ReachesIntermediatesAndLeavesLeavesAlone) {
  const Tensor x = leaf(2);
  const Tensor unused = leaf(1);
  const Tensor y = x * x;
  const Tensors grads = grad({y * y, y}, {y, x, unused}, {.allow_unused = true});
  EXPECT_TRUE(holds(grads[0], 9));
  EXPECT_TRUE(holds(grads[1], 36));
  EXPECT_FALSE(grads[2].defined());
  EXPECT_FALSE(x.grad().defined());
  EXPECT_REFUSES(AutogradError, "do not depend on input 0", grad({x * 2}, {unused}));
}

TEST(Grad, RunsOnlyWhatLeadsToItsInputs) {
  const Tensor x = leaf(2);
  const Tensor y = exp(x);
  grad({y * 2}, {y});
  y.backward();  // exp's saved result is still there.
  EXPECT_TRUE(holds(x.grad(), std::exp(2)));
}

TEST(GradMode, NoGradAndDetachRecordNothing) {
  const Tensor x = leaf({1, 2});
  {
    const NoGradGuard no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
    EXPECT_FALSE(x[0].requires_grad());
  }
  sum(x * x.detach()).backward();
  EXPECT_TRUE(holds(x.grad(), {1, 2}));
  EXPECT_REFUSES(AutogradError, "not a leaf", (x * 2).requires_grad_(false));
}

TEST(Leaves, AResultThatChangesNothingIsStillNotTheLeaf) {
  const Tensor a = sparse_leaf({{1, 2}});
  for (const Tensor& same : {a.values(), a.t(), a.with_values(a.values()), reshape(leaf({1}), 1)}) {
    EXPECT_FALSE(same.is_leaf());
  }
  const Tensor values = real({1, 2});
  a.with_values(values).requires_grad_();
  EXPECT_FALSE(values.requires_grad());
}

TEST(Hooks, SeeAndReplaceGradientsOnThePattern) {
  const Tensor a = sparse_leaf({{1, 0}, {0, 3}});
  const Tensor doubled = a * 2;
  Tensor seen;
  doubled.register_hook([&](const Tensor& gradient) {
    seen = gradient;
    return real({{10, 20}, {30, 40}});
  });
  HookHandle handle = a.register_hook([](const Tensor& gradient) { return -gradient; });
  sum(doubled).backward({}, {.retain_graph = true});
  EXPECT_TRUE(same_pattern(seen, a));
  EXPECT_TRUE(holds(a.grad().values(), {-20, -80}));
  handle.remove();
  sum(doubled).backward();
  EXPECT_TRUE(holds(a.grad().values(), {0, 0}));
}

TEST(Hooks, WritingToTheGradientReachesNoOtherLeaf) {
  const Tensor a = leaf({1});
  const Tensor b = leaf({1});
  for (const Tensor& x : {a, b})
    x.register_hook([](const Tensor& gradient) { return gradient *= 3; });
  sum(a + b).backward();
  EXPECT_TRUE(holds(a.grad() + b.grad(), {6}));
}

TEST(Hooks, MayThrowAndMayRunAnotherPass) {
  const Tensor x = leaf(2);
  const Tensor inner = leaf(5);
  HookHandle handle = x.register_hook([](const Tensor& gradient) { return reshape(gradient, 2); });
  EXPECT_REFUSES(ShapeError, "reshape: ", (x * 1).backward());
  EXPECT_TRUE(is_grad_enabled());
  handle.remove();
  x.register_hook([&](const Tensor&) {
    const GradModeGuard recording(true);
    return grad({inner * inner}, {inner})[0];
  });
  (x * 1).backward();
  EXPECT_TRUE(holds(x.grad(), 10));
}

}  // namespace
}  // namespace sievegrad::test
