#include "inputs.h"
#include "support/checks.h"

namespace sievegrad::test {

namespace {

/// The same values, with gaps between them and the first and last dimensions swapped in memory.
Tensor scrambled(const Tensor& x) {
  if (x.is_sparse()) return x.with_values(scrambled(to_parts(x).tensors.back()));
  const Tensor swapped = transpose(x, 0, -1);
  return transpose(select(stack({swapped * 0, swapped}, -1), -1, 1), 0, -1);
}

Tensors as_leaves(const Tensors& inputs) {
  Tensors leaves;
  for (const Tensor& x : inputs) leaves.push_back(x.detach().requires_grad_());
  return leaves;
}

class Operation : public testing::TestWithParam<OpCase> {
 protected:
  void SetUp() override {
    if (!GetParam().cpu_only || test_device().is_cpu()) return;
    for_each_layout(GetParam().samples[0], float64, [](const Tensors& inputs, PlainIn) {
      EXPECT_REFUSES(DeviceError, "on the CPU", GetParam().call(inputs));
    });
    GTEST_SKIP() << "It is refused on this device.";
  }

  static void for_each_sample(DType dtype, const InputCheck& check) {
    for (const Sample& sample : GetParam().samples) for_each_layout(sample, dtype, check);
  }

  /// The gradients for a seed that is not uniform; zeros where the result does not depend on one.
  static Tensors gradients(const Tensors& inputs) {
    Tensors leaves = as_leaves(inputs);
    const Tensor out = GetParam().call(leaves);
    out.backward(out.with_values(remainder(arange(out.nnz(), on_device(out.dtype())), 3) + 1));
    for (Tensor& x : leaves) x = x.grad().defined() ? x.grad() : zeros_like(x);
    return leaves;
  }
};

TEST_P(Operation, MatchesItsOracleInEveryFloatingDtype) {
  for (const auto& [dtype, bound] : {std::pair(float64, 1e-12), std::pair(float32, 1e-5),
                                     std::pair(float16, 4e-3), std::pair(bfloat16, 3e-2)}) {
    for_each_sample(dtype, [tolerance = bound](const Tensors& inputs, PlainIn plain) {
      const Tensor out = GetParam().call(inputs);
      EXPECT_TRUE(is_close(out, strided_tensor(GetParam().oracle(plain), float64), tolerance));
      const Tensor& first = first_sparse(inputs);
      const Layout layout =
          first.is_sparse() || GetParam().is_always_sparse ? GetParam().layout(first) : strided;
      // Which operations keep 2:4 is pinned by the page of support_test.cpp.
      const bool lost_groups = layout == sparse_semi_structured &&
                               (out.layout() == sparse_csr || out.layout() == sparse_csc);
      EXPECT_TRUE(out.layout() == layout || lost_groups) << out.layout() << " is not " << layout;
      EXPECT_EQ(out.device(), test_device());
      EXPECT_EQ(out.dtype() == inputs[0].dtype(), GetParam().differentiable);
    });
  }
}

TEST_P(Operation, DoesNotDependOnStridesOrChangeItsInputs) {
  for_each_sample(float64, [](const Tensors& inputs, PlainIn plain) {
    Tensors others;
    std::transform(inputs.begin(), inputs.end(), std::back_inserter(others), scrambled);
    EXPECT_TRUE(is_close(GetParam().call(others), GetParam().call(inputs)));
    const Tensors got = GetParam().differentiable ? gradients(others) : Tensors();
    const Tensors want = GetParam().differentiable ? gradients(inputs) : Tensors();
    for (std::size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(is_close(got[i], want[i]));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(is_close(inputs[i], strided_tensor(plain[i], float64), 0));
    }
  });
}

TEST_P(Operation, GivesGradientsThatLookLikeTheirLeaves) {
  for (const DType dtype : {float32, bfloat16}) {
    for_each_sample(dtype, [dtype](const Tensors& inputs, PlainIn) {
      if (!GetParam().differentiable) {
        EXPECT_FALSE(GetParam().call(as_leaves(inputs)).requires_grad());
        return;
      }
      Tensors wide;
      for (const Tensor& x : inputs) wide.push_back(x.to(float64));
      const Tensors got = gradients(inputs);
      const Tensors want = gradients(wide);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        EXPECT_TRUE(same_pattern(got[i], inputs[i]));
        EXPECT_EQ(got[i].dtype(), dtype);
        EXPECT_TRUE(is_close(got[i], want[i], dtype == float32 ? 1e-4 : 0.15));
      }
    });
  }
}

TEST_P(Operation, PassesGradcheckToSecondOrder) {
  int checked = 0;
  const auto function = [](const Tensors& in) { return Tensors{GetParam().call(in)}; };
  for_each_sample(float64, [&](const Tensors& inputs, PlainIn) {
    const Tensors leaves = as_leaves(inputs);
    const Tensor out = GetParam().call(leaves);
    const auto stores = [](const Tensor& x) { return x.nnz() > 0; };
    if (!out.requires_grad() || !stores(out) || std::none_of(inputs.begin(), inputs.end(), stores))
      return;
    for (const auto check : {autograd::gradcheck, autograd::gradgradcheck}) {
      const auto report = check(function, leaves,
                                {.rtol = 1e-5, .raise_exception = false, .check_forward_ad = true});
      EXPECT_TRUE(report && report.undecided == 0) << to_string(report);
    }
    ++checked;
  });
  EXPECT_EQ(checked > 0, GetParam().differentiable);
}

TEST_P(Operation, RefusesBadInputsByName) {
  const std::string name = GetParam().name.substr(0, GetParam().name.find('/')) + ": ";
  for (const ExpectedError& error : GetParam().errors) {
    for_each_layout(error.inputs, float64, [&](const Tensors& inputs, PlainIn) {
      EXPECT_REFUSES(Error, error.message, GetParam().call(inputs));
      EXPECT_REFUSES(Error, name, GetParam().call(inputs));
    });
  }
  EXPECT_REFUSES(ValueError, "undefined", GetParam().call(Tensors(GetParam().samples[0].size())));
}

INSTANTIATE_TEST_SUITE_P(Table, Operation, testing::ValuesIn(all_cases()), case_name);

}  // namespace
}  // namespace sievegrad::test
