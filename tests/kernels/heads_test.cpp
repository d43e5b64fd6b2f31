#include <numeric>

#include "sparse_cases.h"

namespace sievegrad::test {
namespace {

/// A pattern's operands, which come first, and the kernels' view of them.
struct HeadCase {
  enum Role { Offsets, Indices, Order, First };

  std::vector<Operand> operands(const std::vector<Operand>& others) const {
    std::vector<Int> order(pattern.offsets.back());
    std::iota(order.begin(), order.end(), 0);
    for (Int i = 1; i < std::ssize(order); ++i) std::swap(order[i], order[random_below(i + 1)]);
    std::vector<Operand> all{integers(pattern.offsets, setup.index_dtype),
                             integers(pattern.indices, setup.index_dtype), integers(order)};
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }
  detail::HeadPattern seen(const Views& v, const detail::PlanCache& plans) const {
    return {pattern.compressed(v[Offsets], v[Indices], plans),
            is_shuffled ? v[Order].as<Int>() : nullptr};
  }
  Shape values() const { return {pattern.offsets.back(), heads}; }

  TestPattern pattern;
  SparseCase setup;
  Int heads;
  bool is_shuffled;
};

void expect_head_products_conform(const HeadCase& c) {
  const DType dtype = c.setup.dtype;
  TRACE_CASE(dtype, c.heads, c.setup.width, c.is_shuffled);
  const Shape by_row{c.pattern.rows, c.heads, c.setup.width};
  const Shape by_column{c.pattern.columns, c.heads, c.setup.width};
  enum Role { Values = HeadCase::First, U, V, Sums, TransposedSums, Dots };
  expect_conforms(c.operands({input(dtype, c.values(), Fill::Whole), dense_input(c.setup, by_row),
                              dense_input(c.setup, by_column), output(dtype, by_row),
                              output(dtype, by_column), output(dtype, c.values())}),
                  [&](Backend& kernels, const Views& v) {
                    const detail::PlanCache plans;
                    kernels.head_spmm(c.seen(v, plans), false, v[Values], v[V], v[Sums]);
                    kernels.head_spmm(c.seen(v, plans), true, v[Values], v[U], v[TransposedSums]);
                    kernels.head_sddmm(c.seen(v, plans), v[U], v[V], v[Dots]);
                  });
}

void expect_head_softmax_conforms(const HeadCase& c) {
  const DType dtype = c.setup.dtype;
  TRACE_CASE(dtype, c.heads, c.is_shuffled);
  enum Role { Scores = HeadCase::First, Seeds, Weights, Slopes };
  expect_conforms(
      c.operands({dense_input(c.setup, c.values()), input(dtype, c.values(), Fill::Whole),
                  output(dtype, c.values()), output(dtype, c.values())}),
      [&](Backend& kernels, const Views& v) {
        const detail::PlanCache plans;
        kernels.head_softmax(c.seen(v, plans), v[Scores], nullptr, v[Weights]);
        kernels.head_softmax(c.seen(v, plans), v[Weights], v[Seeds].data, v[Slopes]);
      },
      {.ulps = 64, .floor = 1});
}

TEST(Heads, MultiplyInAnyOrderOfTheValues) {
  const TestPattern pattern = random_pattern(19, 23, {300, 0, 900, 40});
  for (const auto& [heads, width] : {std::pair<Int, Int>{1, 1}, {3, 7}, {4, 8}, {8, 16}, {5, 35}}) {
    expect_head_products_conform({pattern, {.width = width, .fill = Fill::Special}, heads, true});
    expect_head_products_conform(
        {pattern, {.dtype = float64, .index_dtype = int64, .width = width}, heads, false});
  }
  expect_head_products_conform({pattern_of_lengths({17000, 0, 3}, 17000), {}, 2, true});
}

TEST(Heads, EachHaveTheirOwnSoftmax) {
  const TestPattern pattern = pattern_of_lengths({1, 0, 2, 1, 9, 1, 1, 1100, 3}, 1100);
  for (const Int heads : {1, 4, 8, 19}) {
    expect_head_softmax_conforms({pattern, {}, heads, true});
    expect_head_softmax_conforms(
        {pattern, {.dtype = float64, .fill = Fill::Special}, heads, false});
  }
}

}  // namespace
}  // namespace sievegrad::test
