#include "conformance.h"

namespace sievegrad::test {
namespace {

void expect_layer_norm_conforms(DType dtype, const Shape& shape,
                                const detail::LayerNormProblem& norm, bool has_parameters) {
  const DType wide = detail::accumulation_dtype(dtype);
  const DType of_parameters = random_below(2) == 0 ? dtype : wide;
  TRACE_CASE(dtype, of_parameters, shape, norm.by_column, norm.is_centred, has_parameters);
  enum Role { X, Weight, Bias, Dy, Y, Statistics, Dx, Dweight, Dbias };
  const Int count = shape[norm.by_column ? 1 : 0];
  const auto both_ways = [&](Backend& kernels, const Views& v) {
    const auto given = [&](Role role) { return has_parameters ? v[role] : View(); };
    kernels.layer_norm(norm, v[X], given(Weight), given(Bias), v[Statistics].data, v[Y]);
    kernels.layer_norm_backward(norm, v[X], given(Weight), v[Statistics].data, v[Dy], v[Dx],
                                given(Dweight), given(Dbias));
  };
  expect_conforms({input(dtype, shape, Fill::Real), input(of_parameters, count, Fill::Real),
                   input(of_parameters, count, Fill::Real), input(dtype, shape, Fill::Real),
                   output(dtype, shape), output(wide, {shape[0], 2}), output(dtype, shape),
                   output(of_parameters, count), output(of_parameters, count)},
                  both_ways, {.ulps = 200, .floor = 4});
}

TEST(LayerNorm, TakesParametersByColumnOrByRow) {
  for (const DType dtype : floating_dtypes) {
    for (const Shape& shape : {Shape{2, 1}, Shape{150, 67}, Shape{3, 2500}}) {
      for (const bool by_column : {false, true}) {
        expect_layer_norm_conforms(dtype, shape, {0.01, by_column}, true);
      }
    }
  }
}

TEST(LayerNorm, MayLeaveOutTheMeanOrTheParameters) {
  for (const DType dtype : floating_dtypes) {
    for (const Shape& shape : {Shape{1100, 5}, Shape{3, 700}}) {
      expect_layer_norm_conforms(dtype, shape, {0.01, true, false}, true);
      expect_layer_norm_conforms(dtype, shape, {0.01, random_below(2) == 0}, false);
    }
  }
}

TEST(LayerNorm, OfTheReferenceIsAsWorkedByHand) {
  std::array<double, 2> x{1, 7}, weight{10, 5}, bias{1, 2}, statistics{}, y{};
  detail::reference_backend().layer_norm(
      {16, true}, {x.data(), float64, {1, 2}, {2, 1}}, {weight.data(), float64, 2, 1},
      {bias.data(), float64, 2, 1}, statistics.data(), {y.data(), float64, {1, 2}, {2, 1}});
  EXPECT_EQ(statistics, (std::array{4.0, 9.0}));
  EXPECT_DOUBLE_EQ(y[0], -5);
  EXPECT_DOUBLE_EQ(y[1], 5);
}

}  // namespace
}  // namespace sievegrad::test
