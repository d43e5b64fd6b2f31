#include <algorithm>
#include <numeric>

#include "conformance.h"

namespace sievegrad::test {
namespace {

constexpr std::array<Int, 5> lengths{1, 3, 33, 257, 5001};

std::vector<Int> random_integers(Int count, Int low, Int high) {
  std::vector<Int> values(count);
  for (Int& value : values) value = low + random_below(high - low);
  return values;
}

std::vector<Int> ascending(std::vector<Int> values) {
  std::sort(values.begin(), values.end());
  return values;
}

/// Calls `check(dtype, outer, inner)`.
void for_each_slicing(const std::function<void(DType, Int, Int)>& check) {
  for (const DType dtype : all_dtypes) {
    for (const Shape& sides : {Shape{1, 1}, Shape{3, 1}, Shape{2, 3}, Shape{1, 17}}) {
      TRACE_CASE(dtype, sides);
      check(dtype, sides[0], sides[1]);
    }
  }
}

TEST(Gather, GivesZeroForNone) {
  const auto gather = [](Backend& kernels, const Views& v) { kernels.gather(v[0], v[1], v[2]); };
  for_each_slicing([&](DType dtype, Int outer, Int inner) {
    for (const DType index_dtype : index_dtypes) {
      expect_conforms(
          {input(dtype, {outer, 11, inner}, Fill::Special),
           integers(random_integers(70, -1, 11), index_dtype), output(dtype, {outer, 70, inner})},
          gather, same_bits);
    }
  });
  expect_conforms({output(float32, {2, 0, 3}), integers({-1, -1}), output(float32, {2, 2, 3})},
                  gather);
}

TEST(Scatter, KeepsTheOtherSlices) {
  for_each_slicing([](DType dtype, Int outer, Int inner) {
    std::vector<Int> index(40);
    for (Int i = 0; i < 40; ++i) index[i] = i % 7 == 3 ? -1 : i * 17 % 53;
    for (const DType index_dtype : index_dtypes) {
      expect_conforms(
          {input(dtype, {outer, 40, inner}, Fill::Special), integers(index, index_dtype),
           output(dtype, {outer, 53, inner})},
          [](Backend& kernels, const Views& v) { kernels.scatter(v[0], v[1], v[2]); }, same_bits);
    }
  });
}

TEST(SegmentSum, TakesEmptyAndLongSegments) {
  for_each_slicing([](DType dtype, Int outer, Int inner) {
    expect_conforms(
        {input(dtype, {outer, 30, inner}, Fill::Whole), integers({0, 0, 1, 4, 4, 1300, 1340, 1340}),
         integers(random_integers(1340, 0, 30)), output(dtype, {outer, 7, inner})},
        [](Backend& kernels, const Views& v) {
          kernels.segment_reduce(detail::ReduceOp::Sum, v[0], v[1], v[2], v[3]);
        });
  });
}

TEST(SegmentExtreme, TakesEmptyAndLongSegmentsAndNan) {
  for_each_slicing([](DType dtype, Int outer, Int inner) {
    if (!is_floating_point(dtype) && dtype != int64) return;
    for (const detail::ReduceOp op : {detail::ReduceOp::Max, detail::ReduceOp::Min}) {
      expect_conforms({input(dtype, {outer, 30, inner},
                             op == detail::ReduceOp::Max ? Fill::Whole : Fill::Special),
                       integers({0, 0, 1, 4, 4, 300, 340}), integers(random_integers(340, 0, 30)),
                       output(dtype, {outer, 6, inner})},
                      [op](Backend& kernels, const Views& v) {
                        kernels.segment_reduce(op, v[0], v[1], v[2], v[3]);
                      });
    }
  });
}

TEST(IndexWork, CountsAndAccumulates) {
  for (const Int n : lengths) {
    expect_conforms(
        {output(int64, n), integers(random_integers(n, -9, Int{1} << 40)), output(int64, n)},
        [](Backend& kernels, const Views& v) {
          kernels.iota(v[0]);
          kernels.cumsum(v[1], v[2]);
        });
  }
}

TEST(Sort, IsStableOverTheWholeRange) {
  for (const Int n : lengths) {
    std::vector<Int> wide = random_integers(n, -(Int{1} << 61), Int{1} << 61);
    wide.front() = INT64_MAX;
    wide.back() = INT64_MIN;
    std::vector<Int> two_runs = ascending(random_integers(n / 3, -9, 9));
    for (const Int key : ascending(random_integers(n - n / 3, -12, 7))) two_runs.push_back(key);
    for (const auto& keys : {two_runs, wide, random_integers(n, -5, 5), random_integers(n, 7, 8),
                             random_integers(n, 0, Int{1} << 24), ascending(wide)}) {
      TRACE_CASE(n, keys[0]);
      expect_conforms({integers(keys), output(int64, n), output(int64, n)},
                      [](Backend& kernels, const Views& v) { kernels.sort(v[0], v[1], v[2]); });
    }
  }
}

TEST(LowerBound, TakesNeedlesInAnyOrder) {
  for (const Int size : {0, 1, 40, 3000}) {
    const std::vector<Int> sorted = ascending(random_integers(size, -500, 500));
    const std::vector<Int> shuffled = random_integers(301, -600, 600);
    for (const auto& needles : {shuffled, ascending(shuffled)}) {
      expect_conforms(
          {integers(sorted), integers(needles), output(int64, 301)},
          [](Backend& kernels, const Views& v) { kernels.lower_bound(v[0], v[1], v[2]); });
    }
  }
}

TEST(Nonzero, ListsTruePositions) {
  for (const Int n : lengths) {
    for (const Int one_in : {1, 2, 100}) {
      std::vector<Int> mask(n);
      for (Int& flag : mask) flag = random_below(one_in) == 0 ? 1 : 0;
      mask[random_below(n)] = 1;
      expect_conforms(
          {integers(mask, boolean), output(int64, std::reduce(mask.begin(), mask.end()))},
          [](Backend& kernels, const Views& v) { kernels.nonzero(v[0], v[1]); });
    }
  }
}

TEST(TopK, RanksNanFirstAndTiesByPosition) {
  for (const DType dtype : {float32, float64, int64}) {
    for (const Int n : lengths) {
      for (const Fill fill : {Fill::Whole, Fill::Special}) {
        for (const Int k : {Int{1}, 1 + n / 40, 1 + random_below(n), n}) {
          const Int rows = 1 + random_below(3);
          const bool largest = random_below(2) == 0;
          TRACE_CASE(dtype, rows, n, fill, k, largest);
          expect_conforms(
              {input(dtype, {rows, n}, fill), output(int64, {rows, k})},
              [&](Backend& kernels, const Views& v) { kernels.top_k(v[0], largest, v[1]); });
        }
      }
    }
  }
}

TEST(TopK, OfAProductIsThatOfItsSums) {
  for (const DType dtype : floating_dtypes) {
    for (const Shape& sizes : {Shape{1, 1, 1, 1}, {7, 40, 3, 40}, {70, 130, 5, 3}}) {
      const Int k = sizes[3];
      const Order order = input_orders[random_below(3)];
      const bool has_bias = random_below(2) == 0;
      TRACE_CASE(dtype, sizes[0], order, has_bias);
      // These sums are exact, and many are equal.
      expect_conforms(
          {input(dtype, {sizes[0], sizes[2]}, Fill::Whole, order),
           input(dtype, {sizes[1], sizes[2]}, Fill::Whole, order),
           input(detail::accumulation_dtype(dtype), sizes[1], Fill::Whole),
           output(int64, {sizes[0], k})},
          [&](Backend& kernels, const Views& v) {
            if (is_reference(kernels)) {
              return kernels.product_top_k(v[0], v[1], has_bias ? v[2].data : nullptr, v[3]);
            }
            const Array bias = has_bias ? detail::compute::cast(as_array(v[2]), dtype) : Array();
            detail::compute::copy_into(
                detail::compute::product_top_k(as_array(v[0]), as_array(v[1]), bias, k),
                as_array(v[3]));
          });
    }
  }
}

}  // namespace
}  // namespace sievegrad::test
