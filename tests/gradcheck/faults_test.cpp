// Mistakes planted in the backward of y = tanh(a x), in every layout and both modes.

#include <set>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace autograd;
using X = const Tensor&;

/// What a backward has at hand, all strided.
struct Product {
  Tensor a;
  Tensor x;
  Tensor y;
  Tensor dy;

  Tensor slope() const { return dy * (1 - y * y); }
  Tensor right() const { return matmul(slope(), x.t()); }
  /// The right gradient, times `factor` within the indices.
  Tensor scaled(const std::vector<Index>& indices, double factor) const {
    return right() * ones_like(a).index_put_(indices, factor);
  }
};
using C = const Product&;

struct Fault {
  std::string name;
  std::function<Tensor(C)> gradient;
  std::optional<Diagnosis> diagnosis{};
};

std::ostream& operator<<(std::ostream& stream, const Fault& fault) { return stream << fault.name; }

Tensor reordered(X x, std::int64_t dim, const Literal& order) {
  return index_select(x, dim, whole(order));
}

std::vector<Fault> faults() {
  using enum Diagnosis;
  return {
      {"sign", [](C c) { return -c.right(); }, WrongSign},
      {"sign_of_one_entry",
       [](C c) {
         return c.scaled({4, 1}, -1);
       },
       WrongSign},
      {"doubled", [](C c) { return c.right() * 2; }, ConstantFactor},
      {"mean_for_sum", [](C c) { return c.right() / 6; }, ConstantFactor},
      {"half_a_percent", [](C c) { return c.right() * 1.005; }, ConstantFactor},
      {"one_percent_at_one_entry",
       [](C c) {
         return c.scaled({5, 4}, 1.01);
       },
       None},
      {"diagonal_counted_twice", [](C c) { return c.right() * (eye(6).to(c.a.dtype()) + 1); },
       ConstantFactor},
      {"transposed", [](C c) { return c.right().t(); }, Transposed},
      {"symmetrised", [](C c) { return (c.right() + c.right().t()) / 2; }},
      {"zero", [](C c) { return zeros_like(c.a); }, Missing},
      {"none_returned", [](C) { return Tensor(); }, Missing},
      {"last_row_skipped", [](C c) { return c.scaled({5}, 0); }, Missing},
      {"first_column_skipped",
       [](C c) {
         return c.scaled({Slice{}, 0}, 0);
       },
       Missing},
      {"one_block_skipped",
       [](C c) {
         return c.scaled({Slice{4, 6}, Slice{4, 6}}, 0);
       },
       Missing},
      {"one_triangle_only", [](C c) { return tril(c.right()); }, Missing},
      {"stored_zero_dropped", [](C c) { return c.right() * (c.a != 0); }, Missing},
      {"negatives_dropped", [](C c) { return c.right() * (c.a >= 0); }, Missing},
      {"nan",
       [](C c) {
         return c.scaled({1, 0}, NAN);
       },
       NotANumber},
      {"divides_by_a_stored_zero", [](C c) { return c.right() * c.a / c.a; }, NotANumber},
      {"infinite",
       [](C c) {
         return c.scaled({2, 3}, INFINITY);
       },
       NotANumber},
      {"columns_swapped",
       [](C c) {
         return reordered(c.right(), 1, {1, 0, 3, 2, 5, 4});
       },
       WrongPattern},
      {"rows_off_by_one",
       [](C c) {
         return reordered(c.right(), 0, {1, 2, 3, 4, 5, 0});
       }},
      {"chain_rule_forgotten", [](C c) { return matmul(c.dy, c.x.t()); }},
      {"wrong_derivative_of_tanh", [](C c) { return matmul(c.dy * (1 - c.y), c.x.t()); }},
      {"last_term_skipped",
       [](C c) { return matmul(narrow(c.slope(), 1, 0, 1), narrow(c.x, 1, 0, 1).t()); }},
      {"weighted_by_the_values", [](C c) { return c.right() * c.a; }},
  };
}

/// Whole 2 x 2 blocks, so that every layout stores the same. Entry [3, 2] is a stored zero.
Tensors inputs_in_every_layout() {
  manual_seed(0);
  const Tensor stored = attention::block_mask(real({{1, 0, 1}, {0, 1, 0}, {1, 0, 1}}) != 0, {2, 2});
  const Tensor a = (randn({6, 6}, on_device()) * 0.4).index_put_({3, 2}, 0).sparse_mask(stored);
  const Tensor hidden = masked::masked_tensor(a, stored);
  return {a.to_dense(),
          a.to_sparse_coo(),
          a.to_sparse_csr(),
          a.to_sparse_csc(),
          a,
          a.to_sparse_bsc({2, 2}),
          hidden,
          hidden.to_dense()};
}

class Planted : public testing::TestWithParam<Fault> {};

TEST_P(Planted, IsFoundAtTheRightEntries) {
  for (const Tensor& input : inputs_in_every_layout()) {
    const Tensor a = input.get_data().to_dense();
    const Tensor x = randn({6, 2}, on_device());
    const Tensor y = tanh(matmul(a, x));
    const Function faulty{
        .forward = [&](autograd::Context&,
                       In in) { return Tensors{tanh(matmul(in[0].get_data(), x))}; },
        .backward =
            [&](const autograd::Context&, In grads) {
              return Tensors{GetParam().gradient({a, x, y, grads[0]})};
            }};

    const Product context{a, x, y, randn_like(y)};
    const Tensor claimed = GetParam().gradient(context);
    const Tensor differs =
        logical_not(abs((claimed.defined() ? claimed : zeros_like(a)) - context.right()) < 1e-12);
    const std::vector<double> flags =
        (differs * ones_like(input).get_data().to_dense()).to_vector();
    const auto wrong = static_cast<std::size_t>(std::ranges::count(flags, 1));
    for (const bool fast : {false, true}) {
      const GradcheckReport report = gradcheck(faulty, {input.detach().requires_grad_()},
                                               {.raise_exception = false, .fast_mode = fast});
      SCOPED_TRACE(to_string(input.layout()) + ": " + to_string(report));
      ASSERT_GT(wrong, 0);
      EXPECT_EQ(report.failures.size(), fast ? std::min<std::size_t>(wrong, 10) : wrong);
      for (const GradcheckFailure& failure : report.failures) {
        EXPECT_EQ(flags[failure.index[0] * 6 + failure.index[1]], 1);
        EXPECT_EQ(failure.diagnosis, GetParam().diagnosis.value_or(failure.diagnosis));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, Planted, testing::ValuesIn(faults()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sievegrad::test
