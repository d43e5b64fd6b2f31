// Conformance at the sizes at which the CUDA kernels change their ways.

#include <sievegrad/kernels/cuda.h>

#include "kernels/sparse_cases.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;
constexpr Device gpu(DeviceType::Cuda);

/// A pattern on the GPU, and operands for it that use every bit.
struct Problem {
  Problem(const TestPattern& host, Int width, DType dtype) {
    const auto upload = [](const std::vector<Int>& items) {
      return compute::cast(compute::from_host(items.data(), std::ssize(items), int64, gpu), int32);
    };
    const auto draw = [&](const Shape& shape) {
      return compute::random(detail::Distribution::Normal, shape, dtype, gpu);
    };
    auto structure = std::make_shared<detail::Structure>();
    structure->rows = host.rows;
    structure->columns = host.columns;
    structure->offsets = upload(host.offsets);
    structure->indices = upload(host.indices);
    structure->forms = {
        {{sparse_csr, {host.rows, host.columns}}, {sparse_csc, {host.columns, host.rows}}}};
    pattern = {structure, false};
    values = draw(pattern.stored());
    x = draw({host.columns, width});
    dy = draw({host.rows, width});
  }

  /// The other SDDMM kernel leaves a plan behind.
  bool is_tiled() const {
    const Int before = cuda::memory_stats().allocated;
    compute::sddmm(pattern, dy, x);
    return cuda::memory_stats().allocated == before;
  }

  std::vector<std::vector<double>> results() const {
    const compute::SpmmGradients grads = compute::spmm_backward(pattern, values, x, dy);
    std::vector<std::vector<double>> all;
    for (const Array& result : {compute::spmm(pattern, values, x, {}), grads.values, grads.x}) {
      all.push_back(values_of(compute::transfer(result, cpu).view()));
    }
    return all;
  }

  detail::Pattern pattern;
  Array values, x, dy;
};

/// Empty, full and ordinary rows, in a matrix that spans several tiles and ends within one.
TestPattern ragged_pattern(Int rows, Int columns) {
  std::vector<Int> per_mille(23, 80);
  per_mille[1] = per_mille[2] = 0;
  per_mille[7] = 1000;
  return random_pattern(rows, columns, per_mille);
}

void expect_tiles_conform(const TestPattern& pattern, SparseCase setup) {
  ASSERT_TRUE(Problem(pattern, setup.width, setup.dtype).is_tiled());
  setup.calls = setup.dtype == float32 ? 2 : 1;
  expect_products_conform(pattern, setup);
}

void expect_repeatable(const Problem& problem) {
  const auto first = problem.results();
  for (int again = 0; again < 2; ++again) EXPECT_TRUE(problem.results() == first);
}

TEST(EmulatedGpu, TilesInEveryDtypeAndOrder) {
  const TestPattern pattern = ragged_pattern(141, 150);
  for (const DType dtype : floating_dtypes) {
    const Order order = output_orders[random_below(2)];
    expect_tiles_conform(pattern, {dtype, int32, 131, order, order});
  }
  expect_tiles_conform(pattern,
                       {float32, int32, 72, Order::Gapped, Order::RowMajor, Fill::Special});
}

TEST(EmulatedGpu, TilesMorePanelsThanGridDimY) {
  expect_tiles_conform(ragged_pattern(19, 70), {.width = 1100});
}

TEST(FullGpu, TilesInEveryDtype) {
  const TestPattern pattern = ragged_pattern(701, 650);
  for (const DType dtype : floating_dtypes) {
    const Order order = output_orders[random_below(2)];
    expect_tiles_conform(pattern, {dtype, int32, 1100, order, order});
  }
}

TEST(FullGpu, RepeatsTiledProductsExactly) {
  const Problem problem(ragged_pattern(701, 650), 1100, float32);
  ASSERT_TRUE(problem.is_tiled());
  expect_repeatable(problem);
}

TEST(Sizes, RepeatsProductsWithLongRowsExactly) {
  expect_repeatable(Problem(ragged_pattern(30, 900), 9, float32));
}

TEST(Sizes, ReducesInSeveralPasses) {
  for (const Shape& shape : {Shape{2, 70001, 1}, Shape{1, 66000, 17}}) {
    const Operand in = input(float32, shape, Fill::Whole);
    const Shape reduced{shape[0], shape[2]};
    expect_conforms({in, output(float32, reduced), output(int64, reduced)},
                    [](Backend& kernels, const Views& v) {
                      kernels.reduce(detail::ReduceOp::Sum, v[0], v[1]);
                      kernels.arg_reduce(detail::ReduceOp::Min, v[0], v[2]);
                    });
  }
}

TEST(Sizes, SelectsAcrossBlocks) {
  for (const Fill fill : {Fill::Whole, Fill::Real, Fill::Special}) {
    for (const Shape& shape : {Shape{1, 30001}, {2, 33000}, {3, 5000}}) {
      expect_conforms(
          {input(float32, shape, fill), output(int64, {shape[0], 2345})},
          [&](Backend& kernels, const Views& v) { kernels.top_k(v[0], fill != Fill::Real, v[1]); });
    }
  }
}

TEST(FullGpu, SumsMoreBatchesThanGridDimY) {
  expect_conforms({input(float32, {70000, 3, 1}, Fill::Whole), integers({0, 2, 3}),
                   integers({2, 0, 1}), output(float32, {70000, 2, 1})},
                  [](Backend& kernels, const Views& v) {
                    kernels.segment_reduce(detail::ReduceOp::Sum, v[0], v[1], v[2], v[3]);
                  });
}

}  // namespace
}  // namespace sievegrad::test
