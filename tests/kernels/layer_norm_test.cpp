#include <sievegrad/kernels/detail/compute_layer_norm.h>

#include "conformance.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;

void expect_layer_norm_conforms(DType dtype, const Shape& shape, bool by_column) {
  TRACE_CASE(dtype, shape, by_column);
  enum Role { X, Weight, Bias, Dy, Y, Statistics, Dx, Dparameters };
  const detail::LayerNormProblem norm{0.01, by_column};
  const DType wide = detail::accumulation_dtype(dtype);
  const Int count = shape[by_column ? 1 : 0];
  const auto both_ways = [&](Backend& kernels, const Views& v) {
    if (is_reference(kernels)) {
      kernels.layer_norm(norm, v[X], v[Weight].data, v[Bias].data, v[Statistics].data, v[Y]);
      return kernels.layer_norm_backward(norm, v[X], v[Weight].data, v[Statistics].data, v[Dy],
                                         v[Dx], v[Dparameters]);
    }
    const Array x = as_array(v[X]), weight = as_array(v[Weight]);
    const auto [y, statistics] = compute::layer_norm(norm, x, weight, as_array(v[Bias]));
    const auto [dx, dweight, dbias] =
        compute::layer_norm_backward(norm, x, weight, statistics, as_array(v[Dy]));
    kernels.copy(y.view(), v[Y]);
    kernels.copy(statistics.view(), v[Statistics]);
    kernels.copy(dx.view(), v[Dx]);
    kernels.copy(compute::reshape(compute::concat({dweight, dbias}, 0), {2, count}).view(),
                 v[Dparameters]);
  };
  expect_conforms(
      {input(dtype, shape, Fill::Real), input(wide, count, Fill::Real),
       input(wide, count, Fill::Real), input(dtype, shape, Fill::Real), output(dtype, shape),
       output(wide, {shape[0], 2}), output(dtype, shape), output(wide, {2, count})},
      both_ways, {.ulps = 200, .floor = 4});
}

TEST(LayerNorm, TakesParametersByColumnOrByRow) {
  for (const DType dtype : floating_dtypes) {
    for (const Shape& shape : {Shape{2, 1}, Shape{150, 67}, Shape{3, 2500}}) {
      for (const bool by_column : {false, true})
        expect_layer_norm_conforms(dtype, shape, by_column);
    }
  }
}

TEST(LayerNorm, OfTheReferenceIsAsWorkedByHand) {
  std::array<double, 2> x{1, 7}, weight{10, 5}, bias{1, 2}, statistics{}, y{};
  detail::reference_backend().layer_norm({16, true}, {x.data(), float64, {1, 2}, {2, 1}},
                                         weight.data(), bias.data(), statistics.data(),
                                         {y.data(), float64, {1, 2}, {2, 1}});
  EXPECT_EQ(statistics, (std::array{4.0, 9.0}));
  EXPECT_DOUBLE_EQ(y[0], -5);
  EXPECT_DOUBLE_EQ(y[1], 5);
}

}  // namespace
}  // namespace sievegrad::test
