#include <algorithm>

#include "../../../kernels/cpu/processor.h"
#include "../conformance.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;
using detail::BinaryOp;
using detail::ReduceOp;

TEST(LargeElementwise, TakesAnyStrides) {
  for (const Shape& shape : {Shape{67, 1100}, Shape{2100, 33}, Shape{41, 37, 45}}) {
    for (const Order order : input_orders) {
      const DType dtype = random_below(2) == 0 ? float32 : float64;
      TRACE_CASE(shape, order, dtype);
      expect_conforms({input(dtype, shape, Fill::Real, order), output(dtype, shape),
                       output(dtype, shape, output_orders[random_below(3)])},
                      [](Backend& kernels, const Views& v) {
                        kernels.copy(v[0], v[1]);
                        kernels.binary(BinaryOp::Mul, v[0], v[1], v[2]);
                      });
    }
  }
}

TEST(LargeReductions, SpanSeveralLevelsOfTheTree) {
  for (const Shape& shape :
       {Shape{2, 50001, 1}, Shape{2, 17000, 3}, Shape{1, 150, 1100}, Shape{9001, 10, 1}}) {
    TRACE_CASE(shape);
    const Shape result{shape[0], shape[2]};
    expect_conforms({input(float32, shape, Fill::Real), output(float32, result),
                     output(float32, result), output(int64, result)},
                    [](Backend& kernels, const Views& v) {
                      kernels.reduce(ReduceOp::Sum, v[0], v[1]);
                      kernels.reduce(ReduceOp::Max, v[0], v[2]);
                      kernels.arg_reduce(ReduceOp::Min, v[0], v[3]);
                    },
                    {.ulps = 8, .floor = 500});
  }
  expect_conforms({input(float32, {301, 100}, Fill::Real), output(float32, {301, 100})},
                  [](Backend& kernels, const Views& v) {
                    kernels.softmax_rows({.rows = 301, .in = v[0], .out = v[1]});
                  },
                  {.ulps = 32});
}

TEST(LargeReductions, FiftyMillionOnesSumExactly) {
  constexpr Int count = 50'000'000;
  const Array ones = compute::full(count, 1, float32, cpu);
  const Array row = compute::reshape(ones, {1, 1, count});
  EXPECT_EQ(compute::item(compute::reduce(ReduceOp::Sum, ones, 0)).to_double(), count);
  EXPECT_EQ(compute::item(compute::gemm(row, row.transposed())).to_double(), count);
  const Array columns = compute::reduce(ReduceOp::Sum, compute::reshape(ones, {count / 2, 2}), 0);
  EXPECT_EQ(values_of(columns.view()), std::vector<double>(2, count / 2.0));
}

TEST(LargeGemm, SpansSeveralBlocks) {
  // Batch, m, k, n.
  for (const Shape& size : {Shape{1, 15, 530, 550}, Shape{1, 203, 600, 10}, Shape{1, 7, 300, 333},
                            Shape{1, 300, 500, 1}, Shape{5, 1, 200, 100}, Shape{4, 53, 40, 70}}) {
    for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
      const DType dtype = random_below(2) == 0 ? float32 : float64;
      TRACE_CASE(size, order, dtype);
      expect_conforms({input(dtype, {size[0], size[1], size[2]}, Fill::Real, order),
                       input(dtype, {size[0], size[2], size[3]}, Fill::Real, order),
                       output(dtype, {size[0], size[1], size[3]})},
                      [](Backend& kernels, const Views& v) { kernels.gemm(v[0], v[1], v[2]); },
                      {.ulps = 24, .floor = 150});
    }
  }
}

TEST(LargeGemm, RoundsTheSumsOfHalvesOnce) {
  // These are deeper than one block, taller or wider than the staged sums, and of odd depth.
  for (const Shape& size : {Shape{1, 9, 1101, 40}, Shape{1, 1030, 1026, 2}, Shape{2, 3, 7, 1100}}) {
    for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
      const DType dtype = order == Order::RowMajor || size[0] > 1 ? bfloat16 : float16;
      TRACE_CASE(size, order, dtype);
      expect_conforms({input(dtype, {size[0], size[1], size[2]}, Fill::Whole, order),
                       input(dtype, {size[0], size[2], size[3]}, Fill::Whole, order),
                       output(dtype, {size[0], size[1], size[3]})},
                      [](Backend& kernels, const Views& v) { kernels.gemm(v[0], v[1], v[2]); });
    }
  }
}

TEST(LargeElementwise, ConvertsHalvesBothWays) {
  for (const DType half : {float16, bfloat16}) {
    expect_conforms(
        {input(float32, 20001, Fill::Special), input(half, 20001, Fill::Special),
         output(half, 20001), output(float32, 20001)},
        [](Backend& kernels, const Views& v) {
          kernels.copy(v[0], v[2]);
          kernels.copy(v[1], v[3]);
        },
        same_bits);
  }
}

TEST(LargeIndexWork, IsSplitAmongThreads) {
  constexpr Int n = 40001;
  std::vector<Int> keys(n);
  std::vector<Int> offsets(n / 4 + 1);
  for (Int& key : keys) key = random_below(INT64_MAX) - INT64_MAX / 2;
  for (Int& offset : offsets) offset = random_below(n);
  std::sort(offsets.begin(), offsets.end());
  enum { Keys, Sorted, Permutation, Found, Data, Gathered, Offsets, Sums };
  expect_conforms({integers(keys), output(int64, n), output(int64, n), output(int64, n),
                   input(float32, {2, n, 1}, Fill::Whole), output(float32, {2, n, 1}),
                   integers(offsets), output(float32, {2, n / 4, 1})},
                  [](Backend& kernels, const Views& v) {
                    kernels.sort(v[Keys], v[Sorted], v[Permutation]);
                    kernels.lower_bound(v[Sorted], v[Keys], v[Found]);
                    kernels.gather(v[Data], v[Permutation], v[Gathered]);
                    kernels.scatter(v[Gathered], v[Permutation], v[Data]);
                    kernels.segment_reduce(ReduceOp::Sum, v[Data], v[Offsets], v[Permutation],
                                           v[Sums]);
                  });
}

TEST(LargeSelections, AreSplitAmongThreads) {
  for (const DType dtype : {float32, float64, int64}) {
    for (const Int k : {20, 1000}) {
      for (const Fill fill : {Fill::Real, Fill::Special}) {
        expect_conforms(
            {input(dtype, {9, 8001}, fill), output(int64, {9, k})},
            [&](Backend& kernels, const Views& v) { kernels.top_k(v[0], k == 20, v[1]); });
      }
    }
  }
}

TEST(LargeSelections, AreNotChangedByScreening) {
  constexpr Int rows = 37;
  constexpr Int features = 601;
  constexpr Int depth = 75;
  // Sums are exact, and of features that are near twins only some bits that rounding loses differ.
  std::vector<double> x(rows * depth);
  std::vector<double> w(features * depth);
  for (Int i = 0; i < rows * depth; ++i) x[i] = i < depth ? 0 : random_below(7) - 3;
  for (Int i = 0; i < features * depth; ++i) {
    const bool is_twin = i / depth % 4 != 0;
    w[i] = is_twin ? w[i - depth] + (random_below(40) == 0 ? 1 : 0) : random_below(60000) - 30000;
  }
  x[5 * depth] = NAN;
  for (const double special : {1.0, 0x1p100, HUGE_VAL}) {
    w[200 * depth] = special;
    expect_conforms({numbers(float32, {rows, depth}, x), numbers(float32, {features, depth}, w),
                     input(float32, features, Fill::Whole), output(int64, {rows, 6})},
                    [](Backend& kernels, const Views& v) {
                      kernels.product_top_k(v[0], v[1], v[2].data, v[3]);
                    });
  }
}

TEST(LargeSelections, SpanSeveralBlocksOfAProduct) {
  // The rows, the features and the depth each take several blocks once.
  for (const Shape& sizes : {Shape{1030, 90, 4}, {20, 2500, 6}, {9, 300, 530}}) {
    expect_conforms({input(float32, {sizes[0], sizes[2]}, Fill::Whole),
                     input(float32, {sizes[1], sizes[2]}, Fill::Whole),
                     input(float32, sizes[1], Fill::Whole), output(int64, {sizes[0], 11})},
                    [](Backend& kernels, const Views& v) {
                      kernels.product_top_k(v[0], v[1], v[2].data, v[3]);
                    });
  }
}

TEST(LargeIndexWork, SearchesAndMovesBeyondTheCache) {
  const Int n = detail::tuned::cache_sizes().level2 + 1;
  std::vector<Int> keys(n);
  std::vector<Int> needles(n / 16);
  for (Int i = 0; i < n; ++i) keys[i] = i - i % 2;
  for (Int i = 0; i < n / 16; ++i) needles[i] = i * 7919 % (n / 16) * 16;
  enum { Keys, Needles, Found, Gathered };
  expect_conforms(
      {integers(keys), integers(needles), output(int64, n / 16), output(int64, {1, n / 16, 1})},
      [n](Backend& kernels, const Views& v) {
        const View column{v[Keys].data, int64, {1, n, 1}, {n, 1, 1}};
        kernels.lower_bound(v[Keys], v[Needles], v[Found]);
        kernels.gather(column, v[Found], v[Gathered]);
      });
}

TEST(LargeTraining, IsSplitAmongThreads) {
  constexpr Int n = 40001;
  std::vector<Int> growth_steps(n);
  for (Int& step : growth_steps) step = random_below(9);
  const Operand ones = numbers(float32, n, std::vector<double>(n, 1));
  expect_conforms({input(float32, n, Fill::Real), output(float32, n), ones, ones, ones,
                   integers(growth_steps, int32)},
                  [](Backend& kernels, const Views& v) {
                    const detail::AdamStep adam{0.1, 0.9, 0.999, 1e-8, 0.01, false, 9};
                    kernels.random(detail::Distribution::Normal, {.seed = 5}, v[1]);
                    kernels.sgd_step({.lr = 0.1, .momentum = 0.9}, v[0], v[1].data, v[2].data);
                    kernels.adam_step(adam, v[0], v[1].data, v[3].data, v[4].data, nullptr);
                    kernels.adam_step(adam, v[0], v[1].data, v[3].data, v[4].data,
                                      v[5].as<std::int32_t>());
                  },
                  {.ulps = 16, .floor = 4});
}

}  // namespace
}  // namespace sievegrad::test
