// Sparse products by way of dense ones, and the choice between the routes.

#include <sievegrad/kernels/cuda.h>

#include "kernels/sparse_cases.h"

namespace sievegrad::test {
namespace {

using detail::BlockKernel;

void expect_expansion_conforms(const TestPattern& pattern, const Shape& block,
                               const SparseCase& setup) {
  enum Role { Offsets, Indices, Blocks, X, U, Addend, Y, Sum, Dots };
  const Int stored = pattern.offsets.back();
  const Fill fill = setup.fill == Fill::Special ? Fill::Whole : setup.fill;
  for (const bool transposed : {false, true}) {
    TRACE_CASE(block, setup.dtype, setup.width, setup.input_order, setup.output_order, transposed);
    const Shape in{(transposed ? pattern.rows : pattern.columns) * block[1], setup.width};
    const Shape out{(transposed ? pattern.columns : pattern.rows) * block[0], setup.width};
    Operand blocks = input(setup.dtype, {stored, block[0], block[1]}, fill);
    if (random_below(2) == 0) blocks.strides = {block[0] * block[1], 1, block[0]};
    const auto products = [&](Backend& kernels, const Views& v) {
      const detail::PlanCache plans;
      const detail::CompressedRows rows = pattern.compressed(v[Offsets], v[Indices], plans);
      kernels.expanded_spmm({rows, v[Blocks], transposed}, v[X], {}, v[Y]);
      kernels.expanded_spmm({rows, v[Blocks], transposed}, v[X], {-0.5, 2, v[Addend]}, v[Sum]);
      kernels.expanded_sddmm(v[U], v[X], {rows, v[Dots], transposed});
    };
    expect_conforms(
        {integers(pattern.offsets, setup.index_dtype), integers(pattern.indices, setup.index_dtype),
         blocks, dense_input(setup, in), dense_input(setup, out),
         input(setup.dtype, out, fill, input_orders[random_below(input_orders.size())]),
         output(setup.dtype, out, setup.output_order), output(setup.dtype, out, setup.output_order),
         output(setup.dtype, blocks.shape)},
        products, {.ulps = fill == Fill::Real ? 16.0 : 0.0, .floor = 100});
  }
}

TEST(Routes, ExpandEntriesAndBlocksInEveryDtypeAndOrder) {
  const TestPattern pattern = random_pattern(13, 19, {300, 0, 1000});
  for (const Shape& block : {Shape{1, 1}, Shape{3, 5}, Shape{8, 2}}) {
    for (const DType dtype : floating_dtypes) {
      for (const Order from : input_orders) {
        expect_expansion_conforms(pattern, block,
                                  {dtype, index_dtypes[random_below(2)], 1 + 10 * random_below(3),
                                   from, output_orders[random_below(3)], Fill::Real});
      }
    }
  }
}

TEST(Routes, NeverLetAnUnstoredZeroMeetNaN) {
  const TestPattern pattern = random_pattern(40, 33, {100, 0, 300});
  for (const DType dtype : floating_dtypes) {
    for (const Order order : output_orders) {
      expect_expansion_conforms(pattern, {1, 1}, {dtype, int32, 12, order, order, Fill::Special});
      expect_expansion_conforms(pattern, {2, 3}, {dtype, int32, 1, order, order, Fill::Special});
    }
  }
}

TEST(EmulatedGpu, ExpandsSlabBySlabWithinTheCapOnScratchMemory) {
  const SparseCase setup{float64, int32, 3, Order::ColumnMajor, Order::ColumnMajor, Fill::Special};
  expect_expansion_conforms(random_pattern(330, 1100, {20, 0, 50}), {1, 1}, setup);
  expect_expansion_conforms(random_pattern(67, 160, {100}), {5, 7}, setup);

  // A dense copy would take 8 MB, and the cap of two multiprocessors is 1 MiB.
  namespace compute = detail::compute;
  const TestPattern diagonal = pattern_of_lengths(std::vector<Int>(1000, 1), 1000);
  const Array offsets = compute::from_host(diagonal.offsets.data(), 1001, int64, "cuda");
  const Array indices = compute::from_host(diagonal.indices.data(), 1000, int64, "cuda");
  const Array x = compute::full({1000, 1}, 1, float64, "cuda");
  const Array y = compute::empty({1000, 1}, float64, "cuda");
  const detail::PlanCache plans;
  const detail::SparseMatrix a{diagonal.compressed(offsets.view(), indices.view(), plans),
                               x.view().data};
  cuda::reset_peak_memory_stats();
  detail::backend("cuda").expanded_spmm(as_blocks(a, float64), x.view(), {}, y.view());
  EXPECT_LE(cuda::memory_stats().peak - cuda::memory_stats().allocated, 1 << 20);
  EXPECT_EQ(numbers_of(y), numbers_of(x));
}

bool expands(DType dtype, double density, Int batch, Int block = 1, Int side = 1024) {
  const Int lines = side / block;
  const auto stored = static_cast<Int>(density * static_cast<double>(lines * lines));
  return detail::backend("cuda")
             .parameters({BlockKernel::Spmm, dtype, side, side, block, block, stored, batch, false,
                          true, block == 1})[0]
             .usual != 0;
}

TEST(Routes, FollowTheDensityTheBatchAndTheDtype) {
  EXPECT_TRUE(expands(bfloat16, 0.1, 4096));
  EXPECT_FALSE(expands(bfloat16, 0.005, 4096));
  EXPECT_FALSE(expands(bfloat16, 0.1, 1));
  EXPECT_TRUE(expands(float32, 0.8, 4096));
  EXPECT_FALSE(expands(float32, 0.1, 4096));
  EXPECT_TRUE(expands(bfloat16, 0.8, 4096, 16));
  EXPECT_FALSE(expands(bfloat16, 0.1, 4096, 64));
  // Too few of these rows fit the scratch memory.
  EXPECT_FALSE(expands(bfloat16, 0.5, 4096, 1, Int{1} << 24));
}

}  // namespace
}  // namespace sievegrad::test
