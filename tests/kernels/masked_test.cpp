#include <sievegrad/kernels/detail/compute_masked.h>

#include <cmath>

#include "sparse_cases.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;
using detail::ReduceOp;

TEST(RowSoftmax, TakesRowsOfAnyLengths) {
  std::vector<Int> lengths{0, 128, 129, 1, 2000, 0, 0, 1024, 1023, 1500};
  for (Int i = 0; i < 300; ++i) lengths.push_back(random_below(20));
  const TestPattern rows = pattern_of_lengths(lengths, 2000);
  const Int stored = rows.offsets.back();
  for (const DType dtype : floating_dtypes) {
    for (const bool log : {false, true}) {
      TRACE_CASE(dtype, log);
      const Operand offsets = integers(rows.offsets, log ? int32 : int64);
      expect_conforms({offsets, input(dtype, stored, Fill::Real), output(dtype, stored)},
                      [&](Backend& kernels, const Views& v) {
                        kernels.softmax_rows({log, rows.rows, v[0], v[1], nullptr, nullptr, v[2]});
                      },
                      {.ulps = 32, .floor = log ? 1.0 : 0.0});
      expect_conforms(
          {offsets, input(dtype, stored, Fill::Whole), input(dtype, stored, Fill::Whole),
           output(dtype, stored)},
          [&](Backend& kernels, const Views& v) {
            kernels.softmax_rows({log, rows.rows, v[0], v[1], nullptr, v[2].data, v[3]});
          },
          {.ulps = 8, .floor = 3});
    }
  }
}

TEST(MaskedSoftmax, IsThatOfThePresentScores) {
  for (const DType dtype : floating_dtypes) {
    for (const Shape& shape : {Shape{70, 33}, Shape{3, 2500}}) {
      const bool log = random_below(2) == 0;
      TRACE_CASE(dtype, shape, log);
      const Operand mask = coin_flips(shape);
      expect_conforms(
          {mask, input(dtype, shape, Fill::Real), output(dtype, shape)},
          [&](Backend& kernels, const Views& v) {
            kernels.softmax_rows({log, shape[0], {}, v[1], v[0].as<bool>(), nullptr, v[2]});
          },
          {.ulps = 32, .floor = log ? 1.0 : 0.0});
      std::vector<double> dy = values_of(mask.within(mask.memory));
      for (double& seed : dy) seed *= static_cast<double>(random_below(7) - 3);
      expect_conforms(
          {mask, input(dtype, shape, Fill::Whole), numbers(dtype, shape, dy), output(dtype, shape)},
          [&](Backend& kernels, const Views& v) {
            kernels.softmax_rows({log, shape[0], {}, v[1], v[0].as<bool>(), v[2].data, v[3]});
          },
          {.ulps = 8, .floor = 3});
    }
  }
}

TEST(MaskedSoftmax, OfTheReferenceIsAsWorkedByHand) {
  std::array<double, 3> x{std::log(3.0), NAN, 0}, dy{4, 0, 0}, y{}, dx{};
  const std::array mask{true, false, true};
  const auto view = [](auto& array) { return View{array.data(), float64, 3, 1}; };
  detail::reference_backend().softmax_rows({false, 1, {}, view(x), mask.data(), nullptr, view(y)});
  detail::reference_backend().softmax_rows(
      {false, 1, {}, view(y), mask.data(), dy.data(), view(dx)});
  for (Int i = 0; i < 3; ++i) {
    EXPECT_NEAR(y[i], (std::array{0.75, 0.0, 0.25}[i]), 1e-15);
    EXPECT_NEAR(dx[i], (std::array{0.75, 0.0, -0.75}[i]), 1e-15);
  }
}

TEST(MaskedReduce, PutsTheNeutralValueWhereTheMaskIsFalse) {
  const std::array shapes{Shape{900, 7, 1}, Shape{2, 9000, 1}, Shape{2, 300, 5},
                          Shape{1, 130, 600}};
  for (const DType dtype : {float32, float64, float16, bfloat16, int64}) {
    for (const Shape& shape : shapes) {
      if (dtype != float32 && shape[2] == 600) continue;
      TRACE_CASE(dtype, shape);
      const Shape kept{shape[0], shape[2]};
      expect_conforms({input(dtype, shape, Fill::Whole), coin_flips(shape), output(dtype, kept),
                       output(dtype, kept)},
                      [](Backend& kernels, const Views& v) {
                        kernels.masked_reduce(ReduceOp::Sum, v[0], v[1].as<bool>(), 1, v[2]);
                        kernels.masked_reduce(ReduceOp::Max, v[0], v[1].as<bool>(), -9, v[3]);
                      });
    }
  }
}

TEST(RunningSums, RestartWithEachLine) {
  const TestPattern lines = pattern_of_lengths({0, 5, 1, 0, 0, 700, 2, 64, 0}, 700);
  const Int stored = lines.offsets.back();
  for (const DType dtype : {float32, float64, float16, bfloat16, int64}) {
    for (const bool backwards : {false, true}) {
      TRACE_CASE(dtype, backwards);
      expect_conforms(
          {integers(lines.offsets), input(dtype, stored, Fill::Whole), output(dtype, stored)},
          [&](Backend& kernels, const Views& v) {
            if (is_reference(kernels)) return kernels.running_sums({v[0], backwards}, v[1], v[2]);
            kernels.copy(compute::running_sums(as_array(v[1]), as_array(v[0]), backwards).view(),
                         v[2]);
          });
    }
  }
}

}  // namespace
}  // namespace sievegrad::test
