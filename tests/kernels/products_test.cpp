#include "sparse_cases.h"

namespace sievegrad::test {
namespace {

void gemm(Backend& kernels, const Views& v) { kernels.gemm(v[0], v[1], v[2]); }

TEST(Gemm, TakesAnySize) {
  // Batch, m, k, n.
  const std::array<Shape, 9> sizes{{{1, 1, 1, 1},
                                    {3, 2, 3, 4},
                                    {2, 3, 0, 5},
                                    {1, 1, 257, 1},
                                    {1, 37, 100, 1},
                                    {1, 1, 100, 37},
                                    {1, 40, 65, 10},
                                    {2, 17, 1, 17},
                                    {1, 35, 19, 70}}};
  for (const DType dtype : floating_dtypes) {
    for (const Shape& size : sizes) {
      TRACE_CASE(dtype, size);
      expect_conforms({input(dtype, {size[0], size[1], size[2]}, Fill::Whole),
                       input(dtype, {size[0], size[2], size[3]}, Fill::Whole),
                       output(dtype, {size[0], size[1], size[3]})},
                      gemm);
    }
  }
}

TEST(Gemm, TakesAnyStridesAtFullPrecision) {
  for (const Order left : input_orders) {
    for (const Order right : input_orders) {
      const DType dtype = random_below(2) == 0 ? float32 : float64;
      const Int batch = 1 + random_below(2);
      const Int n = awkward_sizes[random_below(4)];
      TRACE_CASE(dtype, left, right, batch, n);
      expect_conforms(
          {input(dtype, {batch, 19, 21}, Fill::Real, left),
           input(dtype, {batch, 21, n}, Fill::Real, right), output(dtype, {batch, 19, n})},
          gemm, {.ulps = 8, .floor = 50});
    }
  }
}

TEST(Gemm, MultipliesIntegers) {
  for (const DType dtype : {int64, int32, uint8}) {
    expect_conforms({input(dtype, {2, 5, 7}, Fill::Special), input(dtype, {2, 7, 3}, Fill::Special),
                     output(dtype, {2, 5, 3})},
                    gemm);
  }
}

TestPattern uneven_pattern() { return random_pattern(21, 37, {200, 0, 1000, 30, 0, 500}); }

TEST(SparseProducts, TakeAnyWidthInEitherOrder) {
  const TestPattern pattern = uneven_pattern();
  for (const Int width : awkward_sizes) {
    for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
      expect_products_conform(pattern,
                              {.width = width, .input_order = order, .output_order = order});
    }
  }
}

TEST(SparseProducts, TakeEveryDtypeAtFullPrecision) {
  const TestPattern pattern = uneven_pattern();
  for (const DType dtype : floating_dtypes) {
    for (const DType index_dtype : index_dtypes) {
      const Order order = output_orders[random_below(2)];
      expect_products_conform(pattern, {dtype, index_dtype, 1, order, order, Fill::Real});
      expect_products_conform(pattern, {dtype, index_dtype, 35, order, order, Fill::Real});
    }
  }
}

TEST(SparseProducts, TakeAVectorOnShortRowsOfOneLength) {
  std::vector<Int> lengths(60, 5);
  lengths[0] = 0;
  lengths[31] = 17;
  for (const DType index_dtype : index_dtypes) {
    for (const Order order : input_orders) {
      expect_products_conform(pattern_of_lengths(lengths, 40),
                              {float64, index_dtype, 1, order, Order::RowMajor, Fill::Real});
    }
  }
}

TEST(SparseProducts, TakeAnyStrides) {
  const TestPattern pattern = uneven_pattern();
  for (const Order from : input_orders) {
    for (const Order to : {Order::RowMajor, Order::ColumnMajor}) {
      expect_products_conform(pattern, {.width = 17, .input_order = from, .output_order = to});
    }
  }
}

TEST(SparseProducts, NeverMultiplyUnstoredEntries) {
  for (const Int width : {1, 17, 64}) {
    for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
      expect_products_conform(uneven_pattern(),
                              {float32, int32, width, order, order, Fill::Special});
    }
  }
}

TEST(SparseProducts, TakeVeryLongRowsAndColumns) {
  for (const Int width : {1, 5}) {
    expect_products_conform(random_pattern(3, 2500, {1000, 0, 2}), {.width = width});
    expect_products_conform(random_pattern(2500, 2, {900}), {.width = width});
  }
}

TEST(SparseProducts, TakeNoEntriesAndNoWidth) {
  expect_products_conform(random_pattern(5, 7, {0}), {.width = 3});
  expect_products_conform(random_pattern(5, 0, {0}), {.width = 17});
  expect_products_conform(uneven_pattern(), {.width = 0});
}

}  // namespace
}  // namespace sievegrad::test
