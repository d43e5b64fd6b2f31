#include <sievegrad/core/memory.h>

#include <numeric>

#include "../../../kernels/cpu/processor.h"
#include "../sparse_cases.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;

detail::Pattern to_pattern(const TestPattern& pattern) {
  const auto narrowed = [](const std::vector<Int>& values) {
    return compute::cast(compute::from_host(values.data(), std::ssize(values), int64, cpu), int32);
  };
  const auto structure = std::make_shared<detail::Structure>();
  structure->rows = pattern.rows;
  structure->columns = pattern.columns;
  structure->offsets = narrowed(pattern.offsets);
  structure->indices = narrowed(pattern.indices);
  structure->forms[0] = {sparse_csr, {pattern.rows, pattern.columns}};
  structure->forms[1] = structure->forms[0].transposed();
  return {structure, false};
}

TestPattern scattered_pattern(Int size, Int per_row) {
  TestPattern pattern{.rows = size, .columns = size};
  for (Int row = 0; row < size; ++row) {
    const Int share = size / per_row;
    for (Int i = 0; i < per_row; ++i) pattern.indices.push_back(i * share + random_below(share));
    pattern.offsets.push_back(std::ssize(pattern.indices));
  }
  return pattern;
}

Array normal(const Shape& shape) {
  return compute::random(detail::Distribution::Normal, shape, float32, cpu);
}

TEST(LargeSparseProducts, SpanSeveralTilesAndPanels) {
  const TestPattern pattern = random_pattern(290, 310, {150, 0, 20, 300});
  const Order by_column = Order::ColumnMajor;
  expect_products_conform(pattern, {float32, int32, 270, by_column, by_column, Fill::Real});
  expect_products_conform(pattern, {.width = 64, .calls = 1});
  expect_products_conform(pattern, {.dtype = float64, .index_dtype = int64, .width = 128});
}

TEST(LargeSparseProducts, WellFilledPatternsTakePanelsOfEveryWidth) {
  const TestPattern pattern = random_pattern(30, 150, {300, 0, 600});
  for (const Int width : {77, 96, 100, 128, 270}) {
    expect_products_conform(pattern, {.width = width});
    expect_products_conform(pattern, {.dtype = float64, .index_dtype = int64, .width = width / 2});
  }
}

TEST(LargeSparseProducts, SpanSeveralBlocksOfSummedRows) {
  const TestPattern pattern = random_pattern(8300, 16, {550, 0, 700});
  for (const Int width : {9, 35}) expect_products_conform(pattern, {.width = width});
}

TEST(LargeSparseProducts, TakeAFewColumnsInSeveralShares) {
  const TestPattern pattern = random_pattern(700, 600, {400, 0, 3, 600, 0});
  ASSERT_GT(std::ssize(pattern.indices), 1 << 16);
  const Order by_column = Order::ColumnMajor;
  expect_products_conform(pattern, {float32, int32, 2, by_column, by_column, Fill::Real, 1});
  expect_products_conform(pattern, {.width = 4, .calls = 1});
  expect_products_conform(pattern, {.width = 3, .calls = 1});
}

TEST(LargeSparseProducts, TakeEveryNarrowWidth) {
  const TestPattern pattern = random_pattern(7, 300, {100, 0, 950, 10});
  for (Int width = 2; width <= 8; ++width) {
    for (const DType dtype : {float32, float64, bfloat16}) {
      for (const Order order : {Order::ColumnMajor, Order::RowMajor}) {
        expect_products_conform(pattern, {dtype, int32, width, order, order, Fill::Special, 1});
      }
    }
  }
}

TEST(LargeSparseProducts, TakeStripsOfTheGreatestHeight) {
  expect_products_conform(random_pattern(2048, 12, {100, 0, 200}), {.width = 64});
}

TEST(LargeSparseProducts, CutTilesThatSixteenBitsCannotNumber) {
  expect_products_conform(random_pattern(420, 400, {550}), {.width = 9, .calls = 1});
}

TEST(LargeSparseProducts, SkipEmptyBandsAndKeepNaNToStoredEntries) {
  std::vector<Int> per_mille(1200, 0);
  std::fill(per_mille.begin() + 700, per_mille.begin() + 950, 500);
  const TestPattern pattern = random_pattern(1200, 67, per_mille);
  for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
    expect_products_conform(pattern, {float32, int32, 37, order, order, Fill::Special});
  }
}

TEST(LargeSparseProducts, TakeHalvesAsTheyLie) {
  for (const Int per_mille : {200, 900}) {
    const TestPattern pattern = random_pattern(50, 70, {per_mille});
    for (const DType dtype : {float16, bfloat16}) {
      // Even rows of bfloat16 are multiplied in pairs, where the processor can.
      expect_products_conform(pattern, {.dtype = dtype, .width = 134});
      expect_products_conform(pattern, {dtype, int64, 33, Order::ColumnMajor, Order::ColumnMajor});
    }
  }
}

TEST(LargeSparseProducts, ExpandNearlyFullPatternsOverSeveralBlocks) {
  expect_products_conform(random_pattern(33, 1100, {950}), {.width = 32, .calls = 1});
  expect_products_conform(random_pattern(128, 64, {990}), {.dtype = float64, .width = 67});
}

TEST(LargeSparseProducts, TakeNearlyFullPatternsWithoutMultiplyingTheirGaps) {
  const TestPattern pattern = random_pattern(70, 45, {900, 1000, 950, 0, 900});
  ASSERT_GT(std::ssize(pattern.indices), 0.7 * 70 * 45);
  for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
    expect_products_conform(pattern, {float32, int32, 33, order, order, Fill::Real});
    expect_products_conform(pattern, {float64, int64, 40, Order::RowMajor, order});
    expect_products_conform(pattern, {float32, int32, 33, order, order, Fill::Special});
  }
}

TEST(LargeSparseProducts, TakeOperandsBeyondTheCaches) {
  const TestPattern pattern = scattered_pattern(9001, 2);
  expect_products_conform(pattern, {.width = 64, .calls = 1});
  expect_products_conform(pattern, {.index_dtype = int64, .width = 1});
}

TEST(LargeSparseProducts, TakeLongRowsThatAreSeldomUsed) {
  const TestPattern pattern = random_pattern(300, 20, {60, 0, 200});
  for (const DType dtype : {float32, float64, float16}) {
    expect_products_conform(
        pattern, {dtype, int32, 277, Order::RowMajor, Order::RowMajor, Fill::Special, 1});
  }
}

TEST(LargeSparseProducts, WriteManyLongRowsPastTheCaches) {
  constexpr Int width = 256;
  const Int rows = 16 * detail::tuned::cache_sizes().level2 / (width * 4) + 3;
  const detail::Pattern pattern = to_pattern(random_pattern(3, rows, {20})).transposed();
  const Array values = normal(pattern.stored());
  const Array x = normal({3, width});
  const Array streamed = compute::spmm(pattern, values, x, {});
  const Array by_panels = compute::spmm(pattern, values, x.sliced(1, width - 16, 16), {});
  const Array differ =
      compute::compare(detail::CompareOp::NotEqual, streamed.sliced(1, width - 16, 16), by_panels);
  EXPECT_EQ(compute::count(differ), 0);
}

TEST(LargeSparseProducts, PackARaggedPanelAmongOnesThatAreReadInPlace) {
  expect_products_conform(scattered_pattern(9001, 2), {.width = 131, .calls = 1});
}

TEST(LargeSparseProducts, TakeRowsThatAreSummedInPieces) {
  expect_products_conform(random_pattern(2, 35000, {1000, 1}), {.width = 3});
}

TEST(LargeSparseProducts, OneVectorMeetsRowsOfEveryLength) {
  TestPattern pattern{.columns = 4200};
  for (const Int around : {35, 2048, 4096}) {
    for (Int length = around - 35; length <= around + 35; ++length, ++pattern.rows) {
      for (Int j = 0; j < length; ++j) pattern.indices.push_back(j + length % 7);
      pattern.offsets.push_back(std::ssize(pattern.indices));
    }
  }
  const detail::Pattern whole = to_pattern(pattern);
  const Array values = normal(whole.stored());
  const Array x = normal({pattern.columns, 1});
  for_each_target([&] {
    const std::vector<double> got = values_of(compute::spmm(whole, values, x, {}).view());
    for (Int row = 0; row < pattern.rows; ++row) {
      const Int first = pattern.offsets[row];
      const Int length = pattern.offsets[row + 1] - first;
      const auto columns = pattern.indices.begin() + first;
      const Array own = values.sliced(0, first, length);
      // The bits of a row's sum must not depend on its neighbours, or on where threads cut.
      const TestPattern alone{1, pattern.columns, {0, length}, {columns, columns + length}};
      ASSERT_EQ(got[row], values_of(compute::spmm(to_pattern(alone), own, x, {}).view())[0]);
      const std::vector<double> terms = values_of(own.view());
      const std::vector<double> factors = values_of(x.sliced(0, length % 7, length).view());
      ASSERT_NEAR(got[row], std::inner_product(terms.begin(), terms.end(), factors.begin(), 0.0),
                  1e-3);
    }
  });
}

TEST(LargeSparseProducts, LongRowsKeepTheirSmallTerms) {
  // Added one by one to 2^24, each 1 would be lost.
  constexpr Int count = 1 << 20;
  TestPattern row{1, count, {0, count}, std::vector<Int>(count)};
  std::iota(row.indices.begin(), row.indices.end(), 0);
  const Array values = compute::full(count, 1, float32, cpu);
  compute::fill_into(1 << 24, values.sliced(0, 0, 1));
  for (const Int width : {1, 2}) {
    const Array x = compute::full({count, width}, 1, float32, cpu);
    const Array y = compute::spmm(to_pattern(row), values, x, {});
    EXPECT_NEAR(values_of(y.view())[0], (1 << 24) + count, count / 50.0);
  }
}

TEST(LargeSparseProducts, BitsDoNotDependOnPlans) {
  for (const TestPattern& entries :
       {random_pattern(300, 700, {100, 300}), random_pattern(2, 20000, {1000})}) {
    const Array values = normal(std::ssize(entries.indices));
    const Array bias = normal(entries.rows);
    const Array x = normal({270, entries.columns}).transposed();
    const Array dy = normal({270, entries.rows}).transposed();
    for_each_target([&] {
      const auto forward = [&](const detail::Pattern& on) {
        return values_of(compute::spmm(on, values, x, bias).view());
      };
      const detail::Pattern reused = to_pattern(entries);
      const std::vector<double> dots = values_of(compute::sddmm(reused, dy, x).view());
      EXPECT_EQ(forward(reused), forward(to_pattern(entries)));
      EXPECT_EQ(values_of(compute::sddmm(reused, dy, x).view()), dots);
      EXPECT_EQ(values_of(compute::spmm_backward(reused, values, x, dy).values.view()), dots);
    });
  }
}

TEST(LargeSparseProducts, PlansFollowStoredEntries) {
  constexpr Int size = 100'000;
  const detail::Pattern pattern = to_pattern(scattered_pattern(size, 4));
  const Array values = normal(pattern.stored());
  const Array x = normal({16, size}).transposed();
  const Int before = memory_stats().allocated;
  for (int step = 0; step < 2; ++step) {
    compute::spmm_backward(pattern, values, x, compute::spmm(pattern, values, x, {}));
  }
  EXPECT_LT(memory_stats().allocated - before, 40 * pattern.stored());
}

}  // namespace
}  // namespace sievegrad::test
