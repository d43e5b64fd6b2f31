#include "two_of_four_cases.h"

namespace sievegrad::test {
namespace {

TEST(TwoOfFour, ReferenceMatchesAProductByHand) {
  // [[1, 0, 0, 2], [0, 3, 4, 0]]
  const std::array<std::uint8_t, 2> positions{0b1100, 0b1001};
  const std::array<float, 4> values{1, 2, 3, 4};
  const std::array<float, 2> alpha{1, -1}, bias{0.5, 0};
  std::array<float, 4> x{1, 2, 3, 4}, wide{};
  std::array<float, 2> y{};
  const auto column = [](auto& numbers) {
    return View{numbers.data(), float32, {std::ssize(numbers), 1}, {1, 1}};
  };
  const detail::TwoOfFour pattern{2, 4, positions.data()};
  Backend& reference = detail::reference_backend();
  reference.two_of_four_spmm(
      {pattern, values.data(), false, column(x), column(y), alpha.data(), bias.data()});
  EXPECT_EQ(y, (std::array<float, 2>{9.5, -18}));
  reference.two_of_four_spmm({pattern, values.data(), true, column(y), column(wide)});
  EXPECT_EQ(wide, (std::array<float, 4>{9.5, -54, -72, 19}));
  reference.two_of_four_sddmm(pattern, column(y), column(x), column(wide));
  EXPECT_EQ(wide, (std::array<float, 4>{9.5, 38, -36, -54}));
}

TEST(TwoOfFour, TakesAnySizeInEitherOrder) {
  for (const Int width : awkward_sizes) {
    const Int rows = width > 64 ? 5 : awkward_sizes[random_below(7)];
    const Int columns = 4 * (1 + random_below(20));
    expect_two_of_four_conforms({.rows = rows,
                                 .columns = columns,
                                 .width = width,
                                 .input_order = output_orders[random_below(2)],
                                 .output_order = output_orders[random_below(2)]});
  }
}

TEST(TwoOfFour, TakesAnyStrides) {
  for (const Order order : input_orders) {
    expect_two_of_four_conforms({.rows = 5, .columns = 12, .width = 9, .input_order = order});
    expect_two_of_four_conforms({.rows = 5, .columns = 12, .width = 2, .input_order = order});
  }
}

TEST(TwoOfFour, TakesEveryDtypeAtFullPrecision) {
  for (const DType dtype : floating_dtypes) {
    for (const Int width : {2, 19}) {
      expect_two_of_four_conforms({.rows = 18,
                                   .columns = 76,
                                   .width = width,
                                   .dtype = dtype,
                                   .output_order = output_orders[random_below(2)],
                                   .fill = Fill::Real});
    }
  }
}

TEST(TwoOfFour, SumsInt8InInt32) {
  for (const DType result_dtype : {int32, float32}) {
    for (const Order order : {Order::RowMajor, Order::ColumnMajor, Order::Gapped}) {
      expect_two_of_four_conforms({7, 4 * (15 + random_below(20)), awkward_sizes[random_below(7)],
                                   int8, result_dtype, order, output_orders[random_below(2)],
                                   Fill::Special});
    }
  }
}

}  // namespace
}  // namespace sievegrad::test
