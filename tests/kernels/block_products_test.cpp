#include "block_cases.h"

namespace sievegrad::test {
namespace {

/// With a full row, an empty row and an empty column.
const TestPattern few_blocks{3, 5, {0, 4, 4, 5}, {0, 1, 3, 4, 1}};

TEST(BlockProducts, ReferenceMatchesACaseWorkedByHand) {
  // [[_, _, 1, 2], [3, 4, _, _]] in blocks of 1 x 2.
  const std::vector<Int> offsets{0, 1, 2};
  const std::vector<Int> indices{1, 0};
  const detail::CompressedRows rows{2, 2, 2, int64, offsets.data(), indices.data()};
  std::vector<double> blocks{1, 2, 3, 4};
  std::vector<double> x{1, 10, 100, 1000};
  std::vector<double> y{1, -1};
  const detail::BlockMatrix matrix{rows, {blocks.data(), float64, {2, 1, 2}, {2, 2, 1}}};
  const View column{x.data(), float64, {4, 1}, {1, 1}};
  const View result{y.data(), float64, {2, 1}, {1, 1}};
  detail::reference_backend().block_spmm(matrix, column, {2, 5, result}, result, {});
  EXPECT_EQ(y, (std::vector<double>{4205, 81}));
  detail::reference_backend().block_sddmm(result, column, matrix, {});
  EXPECT_EQ(blocks, (std::vector<double>{420500, 4205000, 81, 810}));
}

TEST(BlockProducts, TakeAnyBlockInEveryDtype) {
  for (const Shape& block : {Shape{1, 1}, {1, 4}, {3, 5}, {7, 2}, {16, 16}, {32, 16}, {18, 34}}) {
    for (const DType dtype : floating_dtypes) {
      const Order order = output_orders[random_below(2)];
      for (const Int width : {1 + random_below(2), Int{19}}) {
        expect_block_products_conform(
            few_blocks, block,
            {dtype, index_dtypes[random_below(2)], width, order, order, Fill::Real});
      }
    }
  }
}

TEST(BlockProducts, TakeAnyWidth) {
  for (const Int width : {0, 1, 3, 16, 40, 65}) {
    for (const DType dtype : {float32, bfloat16}) {
      const Order order = output_orders[random_below(2)];
      expect_block_products_conform(few_blocks, {16, 16}, {dtype, int32, width, order, order});
    }
  }
}

TEST(BlockProducts, TakeAnyStrides) {
  for (const Order from : input_orders) {
    for (const DType dtype : {float32, float16, bfloat16}) {
      const Order to = output_orders[random_below(3)];
      expect_block_products_conform(few_blocks, {16, 16}, {dtype, int32, 17, from, to});
    }
  }
}

TEST(BlockProducts, NeverMultiplyUnstoredBlocks) {
  for (const Shape& block : {Shape{3, 5}, {5, 6}, {16, 16}}) {
    for (const DType dtype : {float32, bfloat16}) {
      const Order order = output_orders[random_below(2)];
      for (const Int width : {1, 17}) {
        expect_block_products_conform(few_blocks, block,
                                      {dtype, int32, width, order, order, Fill::Special});
      }
    }
  }
}

TEST(BlockProducts, TakeNoBlocks) {
  expect_block_products_conform(random_pattern(2, 3, {0}), {16, 16}, {.width = 3});
  expect_block_products_conform(random_pattern(2, 0, {0}), {16, 16},
                                {.dtype = bfloat16, .width = 3});
}

TEST(BlockProducts, AreRightWithAnyParameters) {
  for (const DType dtype : {float32, bfloat16}) {
    const Order order = output_orders[random_below(2)];
    expect_block_products_conform(few_blocks, {16, 16}, {dtype, int32, 70, order, order}, 5);
  }
}

}  // namespace
}  // namespace sievegrad::test
