#include "support/checks.h"

namespace sievegrad::test {
namespace {

using autograd::Context;
using autograd::Function;

/// Gives exp(x) and x^2, and reads one saved output and one saved input.
Function exp_and_square() {
  return {.name = "exp_and_square",
          .forward =
              [](Context& context, In in) {
                const Tensor grown = exp(in[0]);
                context.save_for_backward({in[0], grown});
                context.state = 2;
                return Tensors{grown, in[0] * in[0]};
              },
          .backward =
              [](const Context& context, In grads) {
                In saved = context.saved_tensors();
                return Tensors{grads[0] * saved[1] +
                               grads[1] * saved[0] * std::any_cast<int>(context.state)};
              }};
}

Function returning(const Tensors& gradients) {
  return {.name = "mine",
          .forward = [](Context&, In in) { return Tensors{in[0]}; },
          .backward = [gradients](const Context&, In) { return gradients; }};
}

TEST(Function, DifferentiatesTwiceThroughSavedInputsAndOutputs) {
  EXPECT_TRUE(autograd::gradcheck(exp_and_square(), {leaf({0.5, -1})}));
  EXPECT_TRUE(autograd::gradgradcheck(exp_and_square(), {leaf({0.5, -1})}));
}

TEST(Function, ASavedOutputDoesNotKeepItsGraphAlive) {
  const std::int64_t before = memory_stats().allocated;
  exp_and_square()({ones(3, {.requires_grad = true})});
  EXPECT_EQ(memory_stats().allocated, before);
}

TEST(Function, GradientInAnyLayoutIsProjectedOntoTheInput) {
  const Tensor a = sparse_leaf({{1, 0}, {0, 3}});
  sum(returning({real({{1, 2}, {3, 4}})})({a})[0]).backward();
  EXPECT_TRUE(same_pattern(a.grad(), a));
  EXPECT_TRUE(holds(a.grad().values(), {1, 4}));
}

TEST(Function, KnowsWhichGradientsAreNeeded) {
  std::vector<bool> needed;
  const Function first{.forward = [](Context&, In in) { return Tensors{in[0] + in[1]}; },
                       .backward =
                           [&](const Context& context, In grads) {
                             needed = {context.needs_input_grad(0), context.needs_input_grad(1)};
                             return Tensors{grads[0], {}};
                           }};
  first({leaf(1), real(2)})[0].backward();
  EXPECT_EQ(needed, (std::vector{true, false}));
}

TEST(Function, MistakesAreNamed) {
  const Tensor x = leaf(1);
  EXPECT_REFUSES(AutogradError, "mine returned 0 gradients for 1",
                 returning({})({x})[0].backward());
  EXPECT_REFUSES(ShapeError, "mine gave input 0 has shape [2]",
                 returning({real({1, 2})})({x})[0].backward());
  EXPECT_REFUSES(AutogradError, "changed in place", (exp_and_square()({x})[0] += 1).backward());
  Function writes = returning({});
  writes.forward = [](Context&, In in) { return Tensors{in[0] += 1}; };
  EXPECT_REFUSES(AutogradError, "wrote to input 0", writes({x * 1}));
}

}  // namespace
}  // namespace sievegrad::test
