#include <cmath>

#include "sparse_cases.h"
#include "support/test_device.h"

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
  Int batch = 2;
  Int heads = 2;
  Int key_heads = heads;
  bool hides_keys = false;
  /// Of packed sequences, whose lengths add up to `queries` and `keys`.
  std::vector<Int> query_offsets{0}, key_offsets{0};
};

void expect_tiles_conform(const TileCase& setup) {
  TRACE_CASE(setup.dtype, setup.queries, setup.keys, setup.width, setup.value_width,
             setup.is_causal, setup.block, setup.dropout * 10, setup.order, setup.has_nan);
  enum Role { Q, K, V, Dy, Offsets, Indices, Flags, Y, Dq, Dk, Dv, Key, Seen, Starts, KeyStarts };
  const DType dtype = setup.dtype;
  const Shape block = setup.block.empty() ? Shape{1, 1} : setup.block;
  const TestPattern blocks =
      setup.block.empty()
          ? TestPattern()
          : random_pattern(setup.queries / block[0], setup.keys / block[1], {1000, 500, 0});
  const auto shape = [&](Int length, Int width) {
    return Shape{setup.batch, setup.heads, length, width};
  };
  const auto drawn = [&](Int heads, Int length, Int width, Int spoiled_item) {
    const Shape sizes{setup.batch, heads, length, width};
    if (!setup.has_nan) return input(dtype, sizes, Fill::Real, setup.order);
    std::vector<double> values(setup.batch * heads * length * width);
    for (double& value : values) value = static_cast<double>(random_below(17) - 8) / 4;
    values[(spoiled_item * length + length / 2 + 3) * width] = NAN;
    return numbers(dtype, sizes, values);
  };
  const auto both_ways = [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const Array statistics = detail::compute::empty(
        shape(setup.queries, 2), detail::accumulation_dtype(dtype), test_device());
    detail::AttentionTiles job{v[Q], v[K], v[V], 0.5 / std::sqrt(setup.width), setup.is_causal};
    if (!setup.block.empty()) {
      job.blocks = blocks.compressed(v[Offsets], v[Indices], plans);
      job.flags = v[Flags];
    }
    if (setup.dropout > 0) job.dropout = {setup.dropout, detail::RandomKey{3, 4}};
    job.drawn_key = v[Key].as<detail::RandomKey>();
    job.statistics = statistics.view().data;
    if (setup.hides_keys) job.key_flags = v[Seen].as<bool>();
    if (const Int count = std::ssize(setup.query_offsets) - 1; count > 0) {
      job.queries = {v[Starts].as<Int>(), count, setup.queries - 1};
      job.keys = {v[KeyStarts].as<Int>(), count, setup.keys};
    }
    kernels.tiled_attention(job, v[Y]);
    if (dtype == float32) job.y = v[Y];
    kernels.tiled_attention_backward(job, v[Dy], v[Dq], v[Dk], v[Dv]);
  };
  // Tensor cores take the weights rounded, so errors follow the terms' sizes and not the sum's.
  expect_conforms(
      {drawn(setup.heads, setup.queries, setup.width, 0),
       drawn(setup.key_heads, setup.keys, setup.width, 1),
       drawn(setup.key_heads, setup.keys, setup.value_width, 2),
       drawn(setup.heads, setup.queries, setup.value_width, 3), integers(blocks.offsets, int32),
       integers(blocks.indices, int32), coin_flips({blocks.offsets.back(), block[0], block[1]}),
       output(dtype, shape(setup.queries, setup.value_width)),
       output(dtype, shape(setup.queries, setup.width)),
       output(dtype, shape(setup.keys, setup.width)),
       output(dtype, shape(setup.keys, setup.value_width)), output(int64, 2),
       coin_flips({setup.batch, setup.keys}), integers(setup.query_offsets),
       integers(setup.key_offsets)},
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

TEST(TiledAttention, TakesPackedSequencesAndSharedHeads) {
  for (const DType dtype : {bfloat16, float32, float64}) {
    for (const bool is_causal : {false, true}) {
      expect_tiles_conform({.dtype = dtype,
                            .queries = 95,
                            .keys = 130,
                            .width = 8,
                            .is_causal = is_causal,
                            .dropout = is_causal ? 0.3 : 0,
                            .batch = 1,
                            .heads = 4,
                            .key_heads = 2,
                            .query_offsets = {0, 70, 70, 71, 90, 95},
                            .key_offsets = {0, 100, 103, 120, 130, 130}});
    }
  }
}

TEST(TiledAttention, HidesKeysUnderEveryOtherMask) {
  for (const DType dtype : {float16, float32}) {
    expect_tiles_conform(
        {.dtype = dtype, .keys = 210, .dropout = 0.2, .key_heads = 1, .hides_keys = true});
    expect_tiles_conform({.dtype = dtype, .is_causal = true, .has_nan = true, .hides_keys = true});
    expect_tiles_conform(
        {.dtype = dtype, .queries = 32, .keys = 64, .block = {16, 32}, .hides_keys = true});
  }
}

TEST(TiledAttention, DealsOneLongItemIntoGroupsAndTakesOddBlocks) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "Only the CPU does either.";
  TileCase setup{.dtype = float32, .queries = 200, .keys = 800, .width = 4, .batch = 1, .heads = 1};
  expect_tiles_conform(setup);
  setup.dropout = 0.2;
  for (const Shape& block : {Shape{100, 200}, Shape{10, 5}}) {
    setup.keys = 1600;
    setup.block = block;
    expect_tiles_conform(setup);
  }
}

TEST(TiledAttention, TakesAnyStrides) {
  for (const Order order : input_orders) {
    // Repeated features make the terms so large that their rounding to a half hides any fault.
    const bool repeats_features = order == Order::RepeatLast || order == Order::RepeatAll;
    const DType dtype = repeats_features ? float32 : bfloat16;
    expect_tiles_conform({.dtype = dtype, .queries = 20, .keys = 18, .order = order});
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
