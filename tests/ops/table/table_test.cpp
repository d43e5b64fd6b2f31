#include <numeric>
#include <random>

#include "op_case.h"
#include "support/checks.h"

namespace sievegrad::test {

std::ostream& operator<<(std::ostream& stream, const OpCase& op) { return stream << op.name; }

namespace {

using naive::Plain;

/// Odd multiples of 1/64 below 4, which every floating dtype holds exactly. None is drawn twice.
class Values {
 public:
  double draw(Range range) {
    const int choices = range == Range::BelowOne ? 28 : 96;
    if (used_.size() >= choices / 2U) used_.clear();
    int pick = 0;
    do {
      pick = static_cast<int>(random_() % choices);
    } while (std::count(used_.begin(), used_.end(), pick) > 0);
    used_.push_back(pick);
    const double magnitude = (2 * pick + 5) / 64.0;
    return range == Range::Signed && flip() ? -magnitude : magnitude;
  }
  bool flip() { return random_() % 2 == 0; }

 private:
  std::mt19937 random_{7};
  std::vector<int> used_;
};

std::vector<Plain> plain_inputs(const Sample& sample) {
  Values values;
  std::vector<Plain> inputs;
  for (const InputSpec& spec : sample) {
    std::vector<bool> stored;
    inputs.push_back(naive::generate(spec.shape, [&](const naive::Sizes& at) {
      const bool is_skipped =
          spec.fill == Fill::Nothing || (spec.fill == Fill::EmptyRows && at[0] % 2 == 0);
      stored.push_back(spec.fill == Fill::Strided || (!is_skipped && values.flip()));
      const bool is_zero = !stored.back() || (spec.fill == Fill::StoredZeros && values.flip());
      return is_zero ? 0 : values.draw(spec.range);
    }));
    inputs.back().stored = stored;
  }
  return inputs;
}

Tensor strided_tensor(const Plain& x, DType dtype) {
  return from_host(x.numbers.data(), x.shape, float64, on_device(dtype));
}

/// Built from index arrays, so that no conversion under test is involved.
Tensor sparse_tensor(const Plain& x, Layout layout, DType dtype) {
  const bool by_row = layout == sparse_csr;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> indices;
  std::vector<double> values;
  for (std::int64_t major = 0; major < x.shape[by_row ? 0 : 1]; ++major) {
    for (std::int64_t minor = 0; minor < x.shape[by_row ? 1 : 0]; ++minor) {
      const std::int64_t at = by_row ? major * x.shape[1] + minor : minor * x.shape[1] + major;
      if (!x.stored[at]) continue;
      indices.push_back(minor);
      values.push_back(x.numbers[at]);
    }
    offsets.push_back(std::ssize(indices));
  }
  return (by_row ? sparse_csr_tensor : sparse_csc_tensor)(
      tensor(offsets), tensor(indices), tensor(values), x.shape, on_device(dtype));
}

/// The same values, with gaps between them and the first and last dimensions swapped in memory.
Tensor scrambled(const Tensor& x) {
  if (x.is_sparse()) return x.with_values(scrambled(x.values()));
  const Tensor swapped = transpose(x, 0, -1);
  return transpose(select(stack({swapped * 0, swapped}, -1), -1, 1), 0, -1);
}

/// Calls `check(inputs, plain inputs)` for each assignment of layouts to the sparse inputs.
void for_each_layout(const Sample& sample, DType dtype,
                     const std::function<void(const Tensors&, PlainIn)>& check) {
  const std::vector<Plain> plain = plain_inputs(sample);
  const auto is_sparse = [](const InputSpec& spec) { return spec.fill != Fill::Strided; };
  for (int choice = 0; choice < 1 << std::count_if(sample.begin(), sample.end(), is_sparse);
       ++choice) {
    Tensors inputs;
    std::string description = to_string(dtype);
    for (int rest = choice; inputs.size() < sample.size();) {
      const Plain& x = plain[inputs.size()];
      if (is_sparse(sample[inputs.size()])) {
        inputs.push_back(sparse_tensor(x, rest % 2 == 0 ? sparse_csr : sparse_csc, dtype));
        rest /= 2;
      } else {
        inputs.push_back(strided_tensor(x, dtype));
      }
      description += ", " + to_string(inputs.back().layout()) + to_string(inputs.back().shape());
    }
    SCOPED_TRACE(description);
    check(inputs, plain);
  }
}

Layout expected_layout(Result rule, const Tensors& inputs) {
  const auto first = std::find_if(inputs.begin(), inputs.end(), std::mem_fn(&Tensor::is_sparse));
  if (rule == Result::Strided || first == inputs.end()) return strided;
  if (rule == Result::LikeFirstSparse) return first->layout();
  return first->layout() == sparse_csr ? sparse_csc : sparse_csr;
}

Tensors as_leaves(const Tensors& inputs) {
  Tensors leaves;
  for (const Tensor& x : inputs) leaves.push_back(x.detach().requires_grad_());
  return leaves;
}

class Operation : public testing::TestWithParam<OpCase> {
 protected:
  static void for_each_sample(DType dtype,
                              const std::function<void(const Tensors&, PlainIn)>& check) {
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
      EXPECT_EQ(out.layout(), expected_layout(GetParam().layout, inputs));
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
      const auto report = check(function, leaves, {.rtol = 1e-5, .raise_exception = false});
      EXPECT_TRUE(report) << to_string(report);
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

std::string case_name(const testing::TestParamInfo<OpCase>& info) {
  std::string name = info.param.name;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Elementwise, Operation, testing::ValuesIn(elementwise_cases()), case_name);
INSTANTIATE_TEST_SUITE_P(Reduction, Operation, testing::ValuesIn(reduction_cases()), case_name);
INSTANTIATE_TEST_SUITE_P(Shaping, Operation, testing::ValuesIn(shaping_cases()), case_name);
INSTANTIATE_TEST_SUITE_P(Product, Operation, testing::ValuesIn(product_cases()), case_name);
INSTANTIATE_TEST_SUITE_P(Sparse, Operation, testing::ValuesIn(sparse_cases()), case_name);
INSTANTIATE_TEST_SUITE_P(Network, Operation, testing::ValuesIn(network_cases()), case_name);

}  // namespace
}  // namespace sievegrad::test
