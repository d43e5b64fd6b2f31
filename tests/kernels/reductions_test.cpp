#include <cmath>

#include "conformance.h"

namespace sievegrad::test {
namespace {

using detail::ReduceOp;

const std::array<Shape, 10> shapes{{{1, 1, 1},
                                    {5, 3, 1},
                                    {3, 17, 1},
                                    {2, 257, 1},
                                    {1, 9001, 1},
                                    {1, 1, 100},
                                    {3, 16, 3},
                                    {2, 100, 17},
                                    {1, 5, 257},
                                    {1, 1500, 5}}};

void check_reduce(ReduceOp op, const Operand& in, Tolerance tolerance = {}) {
  TRACE_CASE(op, in.memory.dtype(), in.shape);
  expect_conforms(
      {in, output(in.memory.dtype(), {in.shape[0], in.shape[2]})},
      [&](Backend& kernels, const Views& v) { kernels.reduce(op, v[0], v[1]); }, tolerance);
}

/// Mostly 1 and -1, so that long products stay in range.
Operand factors(DType dtype, const Shape& shape) {
  std::vector<double> values(shape[0] * shape[1] * shape[2]);
  for (double& value : values) value = random_below(shape[1]) < 2 ? 2 : 1 - 2 * random_below(2);
  return numbers(dtype, shape, values);
}

TEST(Reduce, SumsAndMultiplies) {
  for (const DType dtype : {float32, float64, float16, bfloat16, int64}) {
    for (const Shape& shape : shapes) {
      check_reduce(ReduceOp::Sum, input(dtype, shape, Fill::Whole));
      check_reduce(ReduceOp::Prod, factors(dtype, shape));
    }
    check_reduce(ReduceOp::Sum, input(dtype, {2, 400, 1}, Fill::Real), {.ulps = 8, .floor = 50});
    for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Prod}) {
      check_reduce(op, output(dtype, {3, 0, 1}));
      check_reduce(op, output(dtype, {2, 0, 17}));
    }
  }
}

TEST(Reduce, SumsIntoAnotherDtype) {
  using Pair = std::pair<DType, DType>;
  for (const auto& [from, to] : {Pair{float16, float32},
                                 {bfloat16, float32},
                                 {float32, float16},
                                 {boolean, int64},
                                 {uint8, int64},
                                 {int8, int64},
                                 {int32, int64}}) {
    for (const Shape& shape : shapes) {
      TRACE_CASE(from, to, shape);
      expect_conforms(
          {input(from, shape, Fill::Whole), output(to, {shape[0], shape[2]})},
          [](Backend& kernels, const Views& v) { kernels.reduce(ReduceOp::Sum, v[0], v[1]); });
    }
  }
}

TEST(Reduce, SumsKeepNanAndInfinity) {
  for (const DType dtype : floating_dtypes) {
    const std::vector<double> values{1, NAN, 2, INFINITY, 1, 1, INFINITY, 0, -INFINITY};
    check_reduce(ReduceOp::Sum, numbers(dtype, {3, 3, 1}, values));
    check_reduce(ReduceOp::Sum, numbers(dtype, {1, 3, 3}, values));
  }
}

TEST(Reduce, FindsExtremesAndTheirFirstPositions) {
  for (const DType dtype : all_dtypes) {
    for (const Shape& shape : shapes) {
      for (const Fill fill : {Fill::Real, Fill::Special}) {
        const Operand in = input(dtype, shape, fill);
        const ReduceOp op = random_below(2) == 0 ? ReduceOp::Max : ReduceOp::Min;
        check_reduce(op, in);
        TRACE_CASE(op, dtype, shape);
        expect_conforms(
            {in, output(int64, {shape[0], shape[2]})},
            [&](Backend& kernels, const Views& v) { kernels.arg_reduce(op, v[0], v[1]); });
      }
    }
  }
}

void check_softmax(const Operand& in) {
  for (const bool log : {false, true}) {
    TRACE_CASE(log, in.memory.dtype(), in.shape);
    expect_conforms(
        {in, output(in.memory.dtype(), in.shape)},
        [&](Backend& kernels, const Views& v) {
          kernels.softmax_rows({.log = log, .rows = in.shape[0], .in = v[0], .out = v[1]});
        },
        {.ulps = 32, .floor = log ? 1.0 : 0.0});
  }
}

TEST(Softmax, TakesAnyWidth) {
  for (const DType dtype : floating_dtypes) {
    for (const Int width : awkward_sizes) check_softmax(input(dtype, {5, width}, Fill::Real));
    check_softmax(input(dtype, {2, 3001}, Fill::Real));
  }
}

TEST(Softmax, HasAGradientForWholeRows) {
  for (const DType dtype : floating_dtypes) {
    for (const Shape& shape : {Shape{500, 1}, Shape{500, 10}, Shape{70, 129}, Shape{2, 5000}}) {
      for (const bool log : {false, true}) {
        TRACE_CASE(dtype, shape, log);
        expect_conforms({input(dtype, shape, Fill::Whole), input(dtype, shape, Fill::Whole),
                         output(dtype, shape)},
                        [&](Backend& kernels, const Views& v) {
                          kernels.softmax_rows({log, shape[0], {}, v[0], nullptr, v[1].data, v[2]});
                        },
                        {.ulps = 8, .floor = 3});
      }
    }
  }
}

TEST(Softmax, HandlesLargeAndNonFiniteScores) {
  for (const DType dtype : floating_dtypes) {
    check_softmax(numbers(dtype, {6, 3},
                          {1000, 1004, 996, -1000, -1004, -996, 0, -INFINITY, 1,  //
                           1, NAN, 2, INFINITY, 0, 1, -INFINITY, -INFINITY, -INFINITY}));
  }
}

}  // namespace
}  // namespace sievegrad::test
