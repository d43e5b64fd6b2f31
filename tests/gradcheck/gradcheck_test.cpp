#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace autograd;

/// x^2, whose gradient is what `slope` makes of the input.
Function square_with(const std::function<Tensor(const Tensor&)>& slope) {
  return {.forward =
              [](Context& context, In in) {
                context.save_for_backward(in);
                return Tensors{square(in[0])};
              },
          .backward =
              [slope](const Context& context, In grads) {
                return Tensors{grads[0] * slope(context.saved_tensors()[0])};
              }};
}

TEST(Gradcheck, FindsTheWrongEntryOfASparseInput) {
  const Function wrong = square_with([](const Tensor& x) {
    return x * real({{2, 2, 2}, {2, 2, 3}});
  });
  const Tensor a = sparse_leaf({{1, 0, 2}, {0, 3, 4}}).detach().to_sparse_csc().requires_grad_();
  const GradcheckReport report = gradcheck(wrong, {a}, {.raise_exception = false});
  EXPECT_FALSE(report);
  EXPECT_EQ(report.checked, 16);
  ASSERT_EQ(report.failures.size(), 1);
  EXPECT_EQ(report.failures[0].index, Shape({1, 2}));
  EXPECT_EQ(report.failures[0].analytical, 12);
  EXPECT_NEAR(report.failures[0].numerical, 8, 1e-6);
  EXPECT_REFUSES(GradcheckError, "input 0 at [1, 2]", gradcheck(wrong, {a}));
  EXPECT_TRUE(holds(a, {{1, 0, 2}, {0, 3, 4}}, 0));
  EXPECT_FALSE(a.grad().defined());
}

TEST(Gradcheck, NaNAndMissingGradientsFail) {
  const auto detached = [](In in) { return Tensors{in[0].detach() * 2}; };
  EXPECT_FALSE(gradcheck(detached, {leaf({1})}, {.raise_exception = false}));
  const Function poisoned = square_with([](const Tensor& x) { return x * NAN; });
  EXPECT_FALSE(gradcheck(poisoned, {leaf({1})}, {.raise_exception = false}));
}

TEST(Gradcheck, SecondOrderCatchesWhatFirstOrderCannot) {
  const Function cut_off = square_with([](const Tensor& x) { return x.detach() * 2; });
  EXPECT_TRUE(gradcheck(cut_off, {leaf({1, 2})}));
  EXPECT_FALSE(gradgradcheck(cut_off, {leaf({1, 2})}, {.raise_exception = false}));
}

TEST(Gradcheck, NothingToCheckIsNeverAPass) {
  const auto same = [](In in) { return in; };
  EXPECT_REFUSES(ValueError, "nothing to check", gradcheck(same, {real({1})}));
  EXPECT_REFUSES(DTypeError, "Use float64", gradcheck(same, {ones(1, {.requires_grad = true})}));
  EXPECT_REFUSES(ValueError, "above the limit",
                 gradcheck(same, {ones(10'000, on_device()).requires_grad_()}));
}

}  // namespace
}  // namespace sievegrad::test
