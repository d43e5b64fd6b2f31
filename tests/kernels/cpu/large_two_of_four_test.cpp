#include "../two_of_four_cases.h"

namespace sievegrad::test {
namespace {

TEST(LargeTwoOfFour, CutsStripsBlocksAndPanels) {
  expect_two_of_four_conforms({.rows = 150,
                               .columns = 140,
                               .width = 135,
                               .input_order = Order::ColumnMajor,
                               .fill = Fill::Real});
  expect_two_of_four_conforms({.rows = 70,
                               .columns = 68,
                               .width = 90,
                               .dtype = float64,
                               .output_order = Order::ColumnMajor});
}

TEST(LargeTwoOfFour, SharesOutTheRowsForAFewColumns) {
  expect_two_of_four_conforms({.rows = 300, .columns = 644, .width = 3});
}

TEST(LargeTwoOfFour, SharesOutInt8) {
  expect_two_of_four_conforms(
      {130, 420, 81, int8, int32, Order::ColumnMajor, Order::ColumnMajor, Fill::Special});
}

}  // namespace
}  // namespace sievegrad::test
