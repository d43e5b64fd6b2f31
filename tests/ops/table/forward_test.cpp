// Forward mode in half types, and the sparse Jacobian and Hessian of every operation. Gradcheck
// compares the tangents with numerical slopes, in table_test.cpp and masked_test.cpp.

#include "inputs.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

class ForwardMode : public testing::TestWithParam<OpCase> {
 protected:
  void SetUp() override {
    if (GetParam().cpu_only && !test_device().is_cpu()) GTEST_SKIP() << "It runs on the CPU.";
  }

  static Tensors call(const Tensors& inputs) { return {GetParam().call(inputs)}; }

  /// The first sample in every layout, plain and with gaps.
  static void for_each_input(const std::function<void(const Tensors&)>& check) {
    const OpCase& op = GetParam();
    for_each_layout(op.samples[0], float64, [&](const Tensors& inputs, PlainIn) {
      check(inputs);
      if (op.takes_masks && (op.takes_sparse_masks || !first_sparse(inputs).is_sparse())) {
        check(with_gaps(inputs, 3));
      }
    });
  }
};

/// Values that differ from entry to entry, on the pattern of `x`.
Tensor direction_like(const Tensor& x) {
  return x.with_values(cos(arange(x.nnz(), on_device(float64))).to(x.dtype()));
}

Tensors directions_like(Tensors tensors) {
  for (Tensor& x : tensors) x = direction_like(x);
  return tensors;
}

Tensor numbers_in(const Tensor& x) { return x.get_data().flat_values(); }

/// Compares the blocks, times a vector for each input, with the products that they should give.
void expect_products(const std::vector<Tensors>& blocks, const Tensors& vectors,
                     const Tensors& wanted) {
  ASSERT_EQ(blocks.size(), wanted.size());
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    Tensor product = zeros_like(numbers_in(wanted[i]));
    for (std::size_t j = 0; j < vectors.size(); ++j) {
      EXPECT_EQ(blocks[i][j].layout(), sparse_csr);
      product += matmul(blocks[i][j], numbers_in(vectors[j]));
    }
    EXPECT_TRUE(is_close(product, numbers_in(wanted[i]), 1e-8));
  }
}

TEST_P(ForwardMode, GivesTangentsThatLookLikeTheOutputInNoGradModeToo) {
  for_each_layout(GetParam().samples[0], bfloat16, [](const Tensors& inputs, PlainIn) {
    Tensors wide;
    for (const Tensor& x : inputs) wide.push_back(x.to(float64));
    const Tensor wanted = func::jvp(call, wide, directions_like(wide)).tangents[0];
    const NoGradGuard no_grad;
    const auto [outputs, tangents] = func::jvp(call, inputs, directions_like(inputs));
    EXPECT_TRUE(same_pattern(tangents[0], outputs[0]));
    EXPECT_EQ(tangents[0].dtype(), bfloat16);
    EXPECT_TRUE(is_close(tangents[0], wanted, 0.15));
  });
}

TEST_P(ForwardMode, FindsTheWholeJacobian) {
  for_each_input([](const Tensors& inputs) {
    const Tensors vectors = directions_like(inputs);
    expect_products(autograd::jacobian(call, inputs, false, sparse_csr), vectors,
                    func::jvp(call, inputs, vectors).tangents);
  });
}

// A Hessian takes batches of tangents, through the gradient rules too.
TEST_P(ForwardMode, FindsTheWholeHessian) {
  const auto energy = [](const Tensors& in) { return sum(sin(numbers_in(call(in)[0]))); };
  for_each_input([&](const Tensors& inputs) {
    const Layout layout = first_sparse(inputs).layout();
    if (layout != strided && layout != sparse_csr && layout != sparse_bsr) return;
    const Tensors vectors = directions_like(inputs);
    expect_products(autograd::hessian(energy, inputs, false, sparse_csr), vectors,
                    autograd::hvp(energy, inputs, vectors).products);
  });
}

INSTANTIATE_TEST_SUITE_P(Table, ForwardMode, testing::ValuesIn(differentiable_cases()), case_name);

}  // namespace
}  // namespace sievegrad::test
