// Large enough for threads, which must not change a bit.

#include "../block_cases.h"

namespace sievegrad::test {
namespace {

TEST(LargeBlocks, AreSharedOutByRowsAndByPanels) {
  const TestPattern pattern = random_pattern(20, 12, {400, 0, 1000, 100});
  for (const Int width : {50, 192}) {
    const Order order = output_orders[random_below(2)];
    expect_block_products_conform(pattern, {16, 16},
                                  {float32, int32, width, order, order, Fill::Real});
  }
  expect_block_products_conform(pattern, {10, 6}, {.dtype = float64, .width = 70}, 3);
}

TEST(LargeBlocks, MayBeTallerThanAStrip) {
  for (const DType dtype : {float32, bfloat16}) {
    expect_block_products_conform({1, 2, {0, 1}, {1}}, {300, 258}, {.dtype = dtype, .width = 33});
    expect_block_products_conform({1, 2, {0, 1}, {1}}, {300, 258}, {.dtype = dtype, .width = 2});
  }
}

TEST(LargeBlocks, TakeRowsOfMoreBlocksThanAreSummedAtOnce) {
  for (const Int width : {1, 9}) {
    expect_block_products_conform(random_pattern(2, 140, {1000, 100}), {4, 16}, {.width = width});
  }
}

TEST(LargeBlocks, SplitVeryWideOperands) {
  const TestPattern pattern{2, 2, {0, 2, 3}, {0, 1, 1}};
  for (const DType dtype : {float32, bfloat16}) {
    expect_block_products_conform(pattern, {4, 2}, {.dtype = dtype, .width = 16'411});
  }
  expect_block_products_conform(pattern, {4, 2}, {.width = 16'411, .fill = Fill::Real});
}

}  // namespace
}  // namespace sievegrad::test
