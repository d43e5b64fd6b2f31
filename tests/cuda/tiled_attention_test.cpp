#include <cmath>

#include "kernels/sparse_cases.h"

namespace sievegrad::test {
namespace {

struct TileCase {
  DType dtype = bfloat16;
  Int queries = 70;
  Int keys = 70;
  Int width = 16;
  Int value_width = width;
  bool is_causal = false;
  Shape block{};  ///< Of the mask, if it has blocks.
  double dropout = 0;
  Order order = Order::RowMajor;
  /// Whether one row of each operand is not finite.
  bool has_nan = false;
};

void expect_tiles_conform(const TileCase& setup) {
  TRACE_CASE(setup.dtype, setup.queries, setup.keys, setup.width, setup.value_width,
             setup.is_causal, setup.block, setup.dropout * 10, setup.order, setup.has_nan);
  enum Role { Q, K, V, Dy, Offsets, Indices, Flags, Y, Dq, Dk, Dv, Key };
  const DType dtype = setup.dtype;
  const Shape block = setup.block.empty() ? Shape{1, 1} : setup.block;
  const TestPattern blocks =
      setup.block.empty()
          ? TestPattern()
          : random_pattern(setup.queries / block[0], setup.keys / block[1], {1000, 500, 0});
  const auto shape = [](Int length, Int width) { return Shape{2, 2, length, width}; };
  const auto drawn = [&](Int length, Int width, Int spoiled_item, double spoiler) {
    if (!setup.has_nan) return input(dtype, shape(length, width), Fill::Real, setup.order);
    std::vector<double> values(4 * length * width);
    for (double& value : values) value = static_cast<double>(random_below(17) - 8) / 4;
    values[(spoiled_item * length + length / 2 + 3) * width] = spoiler;
    return numbers(dtype, shape(length, width), values);
  };
  const auto both_ways = [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const Array statistics =
        detail::compute::empty(shape(setup.queries, 2), detail::accumulation_dtype(dtype), "cuda");
    detail::AttentionTiles job{v[Q], v[K], v[V], 0.5 / std::sqrt(setup.width), setup.is_causal};
    if (!setup.block.empty()) {
      job.blocks = blocks.compressed(v[Offsets], v[Indices], plans);
      job.flags = v[Flags];
    }
    if (setup.dropout > 0) job.dropout = {setup.dropout, detail::RandomKey{3, 4}};
    job.drawn_key = v[Key].as<detail::RandomKey>();
    job.statistics = statistics.view().data;
    kernels.tiled_attention(job, v[Y]);
    kernels.tiled_attention_backward(job, v[Dy], v[Dq], v[Dk], v[Dv]);
  };
  // Tensor cores take the weights rounded, so errors follow the terms' sizes and not the sum's.
  expect_conforms(
      {drawn(setup.queries, setup.width, 0, NAN), drawn(setup.keys, setup.width, 1, NAN),
       drawn(setup.keys, setup.value_width, 2, NAN),
       drawn(setup.queries, setup.value_width, 3, NAN), integers(blocks.offsets, int32),
       integers(blocks.indices, int32), coin_flips({blocks.offsets.back(), block[0], block[1]}),
       output(dtype, shape(setup.queries, setup.value_width)),
       output(dtype, shape(setup.queries, setup.width)),
       output(dtype, shape(setup.keys, setup.width)),
       output(dtype, shape(setup.keys, setup.value_width)), output(int64, 2)},
      both_ways, {.ulps = detail::is_half(dtype) ? 2.0 : 100.0, .floor = 8});
}

TEST(TiledAttention, TakesEveryDtypeAndWidth) {
  for (const DType dtype : floating_dtypes) {
    for (const Int width : {3, 32, 40, 128}) {
      if (dtype == float64 && width > 32) continue;
      expect_tiles_conform({.dtype = dtype, .queries = 37, .keys = 70, .width = width});
    }
  }
  expect_tiles_conform({.width = 8, .value_width = 72});
  expect_tiles_conform({.dtype = float32, .width = 50, .value_width = 1});
}

TEST(TiledAttention, TakesCausalMasksOfAnyShape) {
  for (const DType dtype : {float16, float32}) {
    for (const auto& [queries, keys] :
         {std::pair(1, 1), {16, 16}, {150, 150}, {20, 100}, {100, 20}}) {
      expect_tiles_conform({.dtype = dtype, .queries = queries, .keys = keys, .is_causal = true});
    }
  }
}

TEST(TiledAttention, TakesBlockMasksWithEmptyLinesAndFalseEntries) {
  for (const DType dtype : {bfloat16, float32}) {
    for (const Shape& block : {Shape{16, 16}, Shape{32, 48}, Shape{64, 16}}) {
      expect_tiles_conform({.dtype = dtype, .queries = 3 * block[0], .keys = 96, .block = block});
    }
  }
}

TEST(TiledAttention, DropsTheSameWeightsInEveryKernel) {
  expect_tiles_conform({.keys = 41, .dropout = 0.3});
  expect_tiles_conform({.dtype = float64, .is_causal = true, .dropout = 0.3});
  expect_tiles_conform(
      {.dtype = float32, .queries = 48, .keys = 64, .block = {16, 32}, .dropout = 0.5});
}

TEST(TiledAttention, TakesAnyStrides) {
  for (const Order order : input_orders) {
    expect_tiles_conform({.queries = 20, .keys = 18, .order = order});
  }
}

TEST(TiledAttention, KeepsNaNFromTheQueriesAndKeysThatDoNotMeetIt) {
  for (const DType dtype : {bfloat16, float16, float32}) {
    expect_tiles_conform({.dtype = dtype, .is_causal = true, .has_nan = true});
    expect_tiles_conform(
        {.dtype = dtype, .queries = 64, .keys = 64, .block = {16, 16}, .has_nan = true});
  }
}

}  // namespace
}  // namespace sievegrad::test
