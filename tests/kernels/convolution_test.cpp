#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/convolution.h>
#include <sievegrad/kernels/runtime.h>

#include "sparse_cases.h"
#include "support/test_device.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;
using detail::Patches;
using detail::Sliding;

Sliding random_sliding() {
  Sliding sliding{7 + random_below(5), 1 + random_below(3), 1 + random_below(3), random_below(3),
                  1 + random_below(3)};
  sliding.steps =
      (sliding.size + 2 * sliding.padding - (sliding.kernel - 1) * sliding.dilation - 1) /
          sliding.stride +
      1;
  return sliding;
}

TEST(Patches, UnfoldAndFoldAnyColumns) {
  for (int round = 0; round < 24; ++round) {
    const DType dtype = floating_dtypes[round % 4];
    const DType wide = detail::accumulation_dtype(dtype);
    const Patches patches{1 + random_below(10), std::array<Int, 3>{1, 3, 37}[round % 3],
                          random_sliding(), random_sliding()};
    const Int first = random_below(patches.columns());
    const Shape panel{patches.rows(), 1 + random_below(patches.columns() - first)};
    TRACE_CASE(round);
    expect_conforms({input(dtype, {patches.channels, patches.plane()}, Fill::Whole),
                     output(wide, panel), input(wide, panel, Fill::Whole),
                     input(wide, {patches.channels, patches.plane()}, Fill::Whole)},
                    [&](Backend& kernels, const Views& v) {
                      kernels.unfold(patches, v[0], first, v[1]);
                      kernels.fold(patches, v[2], first, v[3]);
                    });
  }
}

Array held(const Operand& operand) {
  return compute::transfer(
      compute::clone(compute::borrow(operand.within(operand.memory), cpu, nullptr)), test_device());
}

detail::Pattern matrix_of(const TestPattern& rows) {
  auto structure = std::make_shared<detail::Structure>();
  structure->rows = rows.rows;
  structure->columns = rows.columns;
  structure->offsets = held(integers(rows.offsets, int32));
  structure->indices = held(integers(rows.indices, int32));
  structure->forms = {
      {{sparse_csr, {rows.rows, rows.columns}}, {sparse_csc, {rows.columns, rows.rows}}}};
  return {structure, false};
}

/// y, dx and the weight's gradient, by the reference kernels on all the patches at once.
std::vector<std::vector<double>> plain_results(const Patches& patches, const TestPattern& rows,
                                               const Array& weight, const Array& x,
                                               const Array& dy) {
  Backend& reference = detail::reference_backend();
  const auto on_host = [](const Array& a) { return compute::transfer(a, cpu); };
  const auto zeros = [&](const Shape& shape) { return compute::zeros(shape, weight.dtype(), cpu); };
  const Array values = on_host(weight), images = on_host(x), y = zeros(dy.shape()),
              dx = zeros(x.shape()), dweight = zeros(weight.shape());
  const detail::SparseConvolution job{
      patches,
      {{rows.rows, rows.columns, weight.numel(), int64, rows.offsets.data(), rows.indices.data()},
       values.view().data}};
  reference.sparse_convolve(job, images.view(), nullptr, y.view());
  reference.sparse_convolve_backward(job, images.view(),
                                     compute::cast(on_host(dy), weight.dtype()).view(),
                                     dweight.view().data, dx.view().data);
  return {numbers_of(compute::cast(y, x.dtype())), numbers_of(compute::cast(dx, x.dtype())),
          numbers_of(dweight)};
}

void expect_sparse_convolution_conforms(const Patches& patches, Int outputs, Int per_mille,
                                        DType dtype) {
  const TestPattern rows =
      random_pattern(outputs, patches.rows(), {per_mille, 0, 1000, per_mille, per_mille});
  const compute::Convolution job{patches, outputs, 1, matrix_of(rows)};
  const auto results = [&](const Array& weight, const Array& x, const Array& dy) {
    const compute::ConvolutionGradients both = compute::convolve_backward(job, weight, x, dy);
    return std::vector{numbers_of(compute::convolve(job, weight, x, {})), numbers_of(both.x),
                       numbers_of(both.weight)};
  };
  const auto operands = [&](Fill fill) {
    return std::array{held(input(detail::accumulation_dtype(dtype), job.weight_shape(), fill)),
                      held(input(dtype, job.image_shape(), fill)),
                      held(input(dtype, {outputs, patches.columns()}, fill))};
  };
  const auto exact = operands(Fill::Whole);
  const auto want = plain_results(patches, rows, exact[0], exact[1], exact[2]);
  for_each_target([&] {
    EXPECT_TRUE(std::apply(results, exact) == want);
    EXPECT_TRUE(numbers_of(compute::convolve_backward(job, exact[0], {}, exact[2]).x) == want[1]);
    EXPECT_TRUE(numbers_of(compute::convolve_backward(job, {}, exact[1], exact[2]).weight) ==
                want[2]);
  });
  if (!test_device().is_cpu()) return;
  const int usual_threads = get_num_threads();
  const auto real = operands(Fill::Real);
  set_num_threads(1);
  const auto serial = std::apply(results, real);
  set_num_threads(3);
  EXPECT_TRUE(std::apply(results, real) == serial);
  set_num_threads(usual_threads);
}

TEST(SparseConvolution, MatchesTheReferenceOnWholePatches) {
  expect_sparse_convolution_conforms({3, 1, random_sliding(), random_sliding()}, 5, 300, float64);
  expect_sparse_convolution_conforms({5, 3, random_sliding(), random_sliding()}, 7, 100, float32);
  expect_sparse_convolution_conforms({4, 9, random_sliding(), random_sliding()}, 6, 400, float16);
  expect_sparse_convolution_conforms({2, 1, random_sliding(), random_sliding()}, 3, 500, bfloat16);
  if (!test_device().is_cpu()) return;
  // Several strips, blocks and waves.
  const Sliding side{6, 3, 1, 1, 1, 6};
  expect_sparse_convolution_conforms({35, 19, side, side}, 270, 50, float32);
}

}  // namespace
}  // namespace sievegrad::test
