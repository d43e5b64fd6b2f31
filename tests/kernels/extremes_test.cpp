#include "sparse_cases.h"

namespace sievegrad::test {
namespace {

using detail::ReduceOp;

void expect_extremes_conform(const TestPattern& pattern, const SparseCase& setup, ReduceOp op,
                             bool transposed) {
  TRACE_CASE(setup.dtype, setup.index_dtype, setup.width, setup.fill, op, transposed);
  const Int stored = pattern.offsets.back();
  const Shape factor{transposed ? pattern.rows : pattern.columns, setup.width};
  const Shape result{transposed ? pattern.columns : pattern.rows, setup.width};
  enum Role { Offsets, Indices, Values, X, Shares, Y, Ties, Uncounted, ToValues, ToX };
  const std::vector<Operand> operands{integers(pattern.offsets, setup.index_dtype),
                                      integers(pattern.indices, setup.index_dtype),
                                      input(setup.dtype, stored, Fill::Whole),
                                      dense_input(setup, factor),
                                      input(setup.dtype, result, Fill::Whole),
                                      output(setup.dtype, result),
                                      output(int32, result),
                                      output(setup.dtype, result),
                                      output(setup.dtype, stored),
                                      output(setup.dtype, factor)};
  expect_conforms(operands, [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const detail::SparseMatrix a{pattern.compressed(v[Offsets], v[Indices], plans), v[Values].data,
                                 transposed};
    kernels.extreme_products(op, a, v[X], v[Y], v[Ties].as<std::int32_t>());
    kernels.extreme_products(op, a, v[X], v[Uncounted], nullptr);
    if (stored == 0) return;
    kernels.extreme_products_backward(a, v[X], v[Y], v[Shares], v[ToValues].data, nullptr);
    kernels.extreme_products_backward(a, v[X], v[Y], v[Shares], nullptr, v[ToX].data);
  });
}

// Small whole numbers tie often.
TEST(ExtremeProducts, ShareAmongTiesAndLetNanWin) {
  const TestPattern pattern = random_pattern(23, 31, {300, 0, 900, 40});
  for (const Int width : {1, 7, 40}) {
    for (const Fill fill : {Fill::Whole, Fill::Special}) {
      for (const bool transposed : {false, true}) {
        expect_extremes_conform(pattern, {.width = width, .fill = fill}, ReduceOp::Max, transposed);
        expect_extremes_conform(
            pattern, {.dtype = float64, .index_dtype = int64, .width = width, .fill = fill},
            ReduceOp::Min, transposed);
      }
    }
  }
}

TEST(ExtremeProducts, TakeLongLinesAndNone) {
  for (const bool transposed : {false, true}) {
    expect_extremes_conform(pattern_of_lengths({17000, 0, 3}, 17000), {.width = 2}, ReduceOp::Min,
                            transposed);
    expect_extremes_conform(pattern_of_lengths({0, 0}, 3), {.width = 2}, ReduceOp::Max, transposed);
  }
}

TEST(ExtremeProducts, OfTheReferenceAreAsWorkedByHand) {
  const std::array<std::int32_t, 3> offsets{0, 0, 3};
  const std::array<std::int32_t, 3> indices{0, 1, 2};
  const std::array<double, 3> values{1, 2, -1};
  const detail::SparseMatrix a{{2, 3, 3, int32, offsets.data(), indices.data()}, values.data()};
  std::array<double, 3> x{-4, -2, 5};
  std::array<double, 2> y{};
  std::array<double, 2> shares{9, 10};
  const auto column = [](auto& numbers) {
    return View{numbers.data(), float64, {std::ssize(numbers), 1}, {1, 1}};
  };
  std::array<std::int32_t, 2> ties{};
  std::array<double, 3> dvalues{};
  std::array<double, 3> dx{};
  Backend& kernels = detail::reference_backend();
  kernels.extreme_products(ReduceOp::Max, a, column(x), column(y), ties.data());
  kernels.extreme_products_backward(a, column(x), column(y), column(shares), dvalues.data(),
                                    dx.data());
  EXPECT_EQ(y, (std::array<double, 2>{0, -4}));
  EXPECT_EQ(ties, (std::array<std::int32_t, 2>{0, 2}));
  EXPECT_EQ(dvalues, (std::array<double, 3>{-40, -20, 0}));
  EXPECT_EQ(dx, (std::array<double, 3>{10, 20, 0}));
}

}  // namespace
}  // namespace sievegrad::test
