#include <gmock/gmock.h>
#include <sievegrad/gtest.h>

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
  const Tensor x = leaf({1});
  EXPECT_REFUSES(ValueError, "nothing to check", gradcheck(same, {real({1})}));
  for (const bool fast : {false, true}) {
    EXPECT_REFUSES(ValueError, "not finite",
                   gradcheck([](In in) { return Tensors{log(-in[0])}; }, {x}, {.fast_mode = fast}));
  }
  const auto closure = [&](In) { return Tensors{x * 2}; };
  EXPECT_REFUSES(ValueError, "uses input 0 itself", gradcheck(closure, {x}));
  EXPECT_REFUSES(ValueError, "nothing to check", gradgradcheck(closure, {x}));
  EXPECT_REFUSES(DTypeError, "Use float64", gradcheck(same, {ones(1, {float16, cpu, true})}));
  EXPECT_REFUSES(
      ValueError, "above the limit",
      gradcheck(same, {ones(10'000, on_device()).requires_grad_()}, {.fast_mode = false}));
}

TEST(Gradcheck, TellsAKinkFromAFault) {
  const Tensor a = real({{1, 2}, {2, 0}})
                       .sparse_mask(ones({2, 2}, on_device()).to_sparse_csr())
                       .requires_grad_();
  EXPECT_EQ(gradcheck([](In in) { return Tensors{relu(in[0])}; }, {a}).kinks, 1);
  EXPECT_EQ(gradcheck([](In in) { return Tensors{amax(in[0])}; }, {leaf({3, 3, 3})}).kinks, 3);
  const Function too_steep{.forward = [](Context&, In in) { return Tensors{relu(in[0])}; },
                           .backward =
                               [&](const Context&, In grads) {
                                 return Tensors{grads[0] * real({{1, 1}, {1, 2}})};
                               }};
  for (const bool fast : {false, true}) {
    const GradcheckReport report =
        gradcheck(too_steep, {a}, {.raise_exception = false, .fast_mode = fast});
    ASSERT_EQ(report.failures.size(), 1);
    EXPECT_EQ(report.failures[0].index, Shape({1, 1}));
  }
}

TEST(Gradcheck, FindsOneEntryAmongManyOfAllSizes) {
  manual_seed(0);
  const Tensor x =
      (randn(20'000, on_device()) * pow(10, rand(20'000, on_device()) * 16 - 8)).requires_grad_();
  for (const std::int64_t wrong :
       {argmin(abs(x)).item<std::int64_t>(), argmax(abs(x)).item<std::int64_t>()}) {
    const Function slightly_off = square_with(
        [&](const Tensor& v) { return v * ones_like(v).index_put_({wrong}, 1.01) * 2; });
    const GradcheckReport report = gradcheck(slightly_off, {x}, {.raise_exception = false});
    EXPECT_TRUE(report.fast_mode);
    ASSERT_EQ(report.failures.size(), 1);
    EXPECT_EQ(report.failures[0].index, Shape(wrong));
  }
}

TEST(Gradcheck, ManyKinksDoNotHideAFault) {
  const Tensor x = remainder(arange(3000, on_device()), 2).requires_grad_();
  const Function wrong =
      square_with([](const Tensor& v) { return v * ones_like(v).index_put_({1001}, 1.01) * 2; });
  const auto loss = [&](In in) { return Tensors{sum(wrong(in)[0] + relu(in[0]))}; };
  const GradcheckReport report = gradcheck(loss, {x}, {.raise_exception = false});
  ASSERT_EQ(report.failures.size(), 1);
  EXPECT_EQ(report.failures[0].index, Shape(1001));
}

GradcheckFailure only_failure(const CheckedFunction& function, const Tensors& inputs) {
  const GradcheckReport report = gradcheck(function, inputs, {.raise_exception = false});
  EXPECT_EQ(report.failures.size(), 1);
  return report ? GradcheckFailure() : report.failures[0];
}

TEST(Gradcheck, NoticesWritesDriftAndReadsUnderAMask) {
  const Tensors inputs{leaf({1, 2}), real({3, 4})};
  const GradcheckFailure write =
      only_failure([](In in) { return Tensors{in[0] * in[1].index_put_({1}, 5)}; }, inputs);
  EXPECT_EQ(std::tuple(write.diagnosis, write.input, write.index),
            std::tuple(Diagnosis::ChangesInput, 1, Shape(1)));
  EXPECT_TRUE(holds(inputs[1], {3, 4}));

  double drift = 0;
  const Function drifting = square_with([&](const Tensor& x) { return x * 2 + (drift += 1e-9); });
  EXPECT_EQ(only_failure(drifting, {inputs[0]}).diagnosis, Diagnosis::NotRepeatable);
  EXPECT_TRUE(gradcheck(drifting, {inputs[0]}, {.nondet_tol = 1e-6}));

  const Tensor hidden = masked::masked_tensor(real({1, 2, 3, 4}), real({1, 0, 0, 0}) != 0, true);
  const auto peeks = [](In in) { return Tensors{in[0] + 0 * in[0].data<double>()[2]}; };
  const GradcheckFailure peek = only_failure(peeks, {hidden});
  EXPECT_EQ(std::tuple(peek.diagnosis, peek.index),
            std::tuple(Diagnosis::ReadsUnderMask, Shape(2)));
}

TEST(Gradcheck, NoticesABackwardThatIgnoresItsSeed) {
  const Function loss{.forward = [](Context&, In in) { return Tensors{sum(in[0])}; },
                      .backward =
                          [](const Context&, In) {
                            return Tensors{real({1, 1})};
                          }};
  EXPECT_EQ(only_failure(loss, {leaf({1, 2})}).diagnosis, Diagnosis::NotProportional);
}

TEST(Gradcheck, ACurveFarFromZeroIsNoKink) {
  const Function wrong = square_with([](const Tensor& x) { return x * -2; });
  const auto shifted = [&](In in) { return wrong({in[0] - 100}); };
  EXPECT_EQ(only_failure(shifted, {leaf({100.002})}).diagnosis, Diagnosis::WrongSign);
}

TEST(Gradcheck, SaturationAndInfinityRaiseNoAlarm) {
  const auto loss = [](In in) { return Tensors{cross_entropy(in[0], whole({0}))}; };
  EXPECT_TRUE(gradcheck(loss, {leaf({{34, 0}})}, {.allow_undecided = true}));
  EXPECT_TRUE(
      gradcheck(loss, {real({{16, 0}}).to(float32).requires_grad_()}, {.allow_undecided = true}));
  EXPECT_TRUE(gradcheck([](In in) { return Tensors{exp(in[0])}; }, {leaf({-INFINITY, 1})},
                        {.fast_mode = true}));
}

TEST(Gradcheck, WhatRoundingHidesIsUndecidedAndNoPass) {
  const auto total = [](In in) { return Tensors{sum(square(in[0]))}; };
  const Tensors inputs{leaf({1e12, 1, 2})};
  for (const bool fast : {false, true}) {
    const GradcheckReport report =
        gradcheck(total, inputs, {.fast_mode = fast, .allow_undecided = true});
    EXPECT_TRUE(report);
    EXPECT_EQ(report.verdict, Verdict::Undecided);
    EXPECT_EQ(report.undecided, 2);
    EXPECT_EQ(report.doubts.at(0).cause, Doubt::Rounding);
    EXPECT_FALSE(gradcheck(total, inputs, {.raise_exception = false, .fast_mode = fast}));
    EXPECT_REFUSES(GradcheckError, "undecided", gradcheck(total, inputs, {.fast_mode = fast}));
  }
  EXPECT_THAT(total, testing::Not(PassesGradcheck(inputs)));
}

TEST(Gradcheck, FindsAFaultAtOneOfManyZeros) {
  const Tensor x = remainder(arange(3000, on_device()), 3).requires_grad_();
  const Tensor at_zero = zeros_like(x).index_put_({300}, 7);
  const Function wrong{.forward =
                           [](Context& context, In in) {
                             context.save_for_backward(in);
                             return Tensors{relu(in[0])};
                           },
                       .backward =
                           [&](const Context& context, In grads) {
                             const Tensor& v = context.saved_tensors()[0];
                             return Tensors{grads[0] * where(v == 0, at_zero, v > 0)};
                           }};
  EXPECT_EQ(only_failure(wrong, {x}).index, Shape(300));
}

TEST(Gradcheck, RepeatsRandomNumbersAndLeavesThemAlone) {
  const RngState before = get_rng_state();
  EXPECT_TRUE(
      gradgradcheck([](In in) { return Tensors{square(dropout(in[0]))}; }, {leaf({1, 2, 3})}));
  EXPECT_EQ(get_rng_state().draws, before.draws);
}

TEST(Gradcheck, LendsItsRoundTripToAStridedChecker) {
  const auto sizes = [](const CheckedFunction& function, In inputs) {
    return !inputs[0].is_sparse() && function(inputs)[0].shape() == Shape(4);
  };
  const Tensors inputs{sparse_leaf({{1, 0}, {0, 2}})};
  EXPECT_TRUE(sparse::as_sparse_gradcheck(sizes)([](In in) { return in; }, inputs));
  EXPECT_FALSE(sparse::as_sparse_gradcheck(sizes, true)([](In in) { return in; }, inputs));
}

TEST(Gradcheck, HasAMatcherThatExplainsItself) {
  const Function halved = square_with([](const Tensor& x) { return x; });
  const auto matcher = PassesGradcheck({leaf({1, 2})});
  EXPECT_THAT(square_with([](const Tensor& x) { return x * 2; }), matcher);
  testing::StringMatchResultListener explanation;
  EXPECT_FALSE(ExplainMatchResult(matcher, halved, &explanation));
  EXPECT_THAT(explanation.str(), testing::HasSubstr("constant factor 0.5"));
}

}  // namespace
}  // namespace sievegrad::test
