// The kernels that only a GPU has, against the reference.

#include <cmath>

#include "kernels/sparse_cases.h"

namespace sievegrad::test {
namespace {

using detail::accumulation_dtype;
using detail::CrossEntropyRule;

void expect_cross_entropy_conforms(DType dtype, const Shape& shape, const CrossEntropyRule& rule,
                                   bool has_weight) {
  TRACE_CASE(dtype, shape, rule.over, rule.smoothing * 10, has_weight);
  enum Role { Logits, Targets, Weight, Dloss, Labels, Loss, Dx };
  const Int rows = shape[0];
  std::vector<Int> targets(rows);
  for (Int i = 0; i < rows; ++i)
    targets[i] = i % 5 == 3 ? rule.ignore_index : random_below(shape[1]);
  std::vector<double> weights(shape[1]);
  for (double& weight : weights) weight = 0.25 * static_cast<double>(1 + random_below(8));
  const DType wide = accumulation_dtype(dtype);
  const bool by_rows = rule.over == CrossEntropyRule::Over::Rows;
  const auto both_ways = [&](Backend& kernels, const Views& v) {
    const Array statistics =
        detail::compute::empty({rows + 1, detail::CrossEntropy::statistics_width}, wide,
                               is_reference(kernels) ? cpu : Device("cuda"));
    const detail::CrossEntropy job{rule, v[Logits], has_weight ? v[Weight].data : nullptr,
                                   v[Labels].as<Int>(), statistics.view().data};
    kernels.cross_entropy(job, v[Targets], {.size = shape[1]}, v[Loss]);
    kernels.cross_entropy_backward(job, v[Dloss], v[Dx]);
    EXPECT_FALSE(kernels.take_failed_check());
  };
  expect_conforms(
      {input(dtype, shape, Fill::Real), integers(targets, index_dtypes[random_below(2)]),
       numbers(wide, shape[1], weights),
       input(dtype, rows, Fill::Real, by_rows ? Order::Gapped : Order::RepeatAll),
       output(int64, rows), output(dtype, by_rows ? rows : 1), output(dtype, shape)},
      both_ways, {.ulps = detail::is_half(dtype) ? 1.0 : 32.0, .floor = 1});
}

TEST(FusedKernels, CrossEntropy) {
  using enum CrossEntropyRule::Over;
  for (const DType dtype : floating_dtypes) {
    for (const Shape& shape : {Shape{1, 1}, Shape{300, 10}, Shape{9, 131}, Shape{5, 4100}}) {
      expect_cross_entropy_conforms(dtype, shape, {Mean, -100, 0}, false);
      expect_cross_entropy_conforms(dtype, shape, {Mean, -1, 0.2}, true);
      expect_cross_entropy_conforms(dtype, shape, {Sum, -100, 0}, true);
      expect_cross_entropy_conforms(dtype, shape, {Rows, 0, 0.1}, false);
    }
  }
}

TEST(FusedKernels, Dropout) {
  for (const DType dtype : floating_dtypes) {
    for (const Int count : {1, 7, 2051, 9000}) {
      for (const double p : {0.3, 1.0}) {
        TRACE_CASE(dtype, count, p);
        expect_conforms(
            {input(dtype, count, Fill::Special), output(boolean, count), output(dtype, count),
             input(dtype, count, Fill::Real), output(dtype, count)},
            [&](Backend& kernels, const Views& v) {
              kernels.dropout({p, detail::RandomKey{5, 9}}, v[0], v[1].as<bool>(), v[2]);
              kernels.dropout({p}, v[3], v[1].as<bool>(), v[4]);
            });
      }
    }
  }
}

TEST(FusedKernels, StepManyParametersWithTheirMasterValues) {
  enum Role { Values, Grad, Mean, Square, Grown, Master, RoleCount };
  constexpr Int count = 70;  // More than one launch takes.
  std::vector<Operand> operands;
  for (Int i = 0; i < count; ++i) {
    const DType dtype = floating_dtypes[i % floating_dtypes.size()];
    const DType wide = accumulation_dtype(dtype);
    const Int size = i % 16 < 4 ? 1500 + i : 1 + random_below(40);
    // Every third master value does not round to its entry.
    std::vector<double> entries(size), masters(size);
    for (Int j = 0; j < size; ++j) {
      entries[j] = static_cast<double>(1 + random_below(3));
      masters[j] = entries[j] + (j % 3 == 0 ? 0.5 : 0x1p-13);
    }
    operands.insert(operands.end(), {numbers(dtype, size, entries), input(dtype, size, Fill::Real),
                                     input(wide, size, Fill::Real), numbers(wide, size, masters),
                                     integers(std::vector<Int>(size, i % 3), int32),
                                     numbers(float32, size, masters)});
  }
  for (const detail::StepRule& rule :
       {detail::StepRule(detail::AdamStep{0.01, 0.9, 0.99, 1e-8, 0.1, true}),
        detail::StepRule(detail::SgdStep{.lr = 0.01, .momentum = 0.9, .dampening = 0.5})}) {
    const auto step = [&](Backend& kernels, const Views& v) {
      std::vector<detail::SteppedParameter> parameters;
      for (Int i = 0; i < count; ++i) {
        const View* own = &v[i * RoleCount];
        parameters.push_back(
            {own[Values], own[Grad].data, own[Mean].data, own[Square].data,
             i % 5 == 0 ? nullptr : own[Grown].as<std::int32_t>(),
             detail::is_half(own[Values].dtype) ? own[Master].as<float>() : nullptr, 3 + i % 7,
             i % 2 == 0});
      }
      kernels.step_many({rule, parameters});
    };
    expect_conforms(operands, step, {.ulps = 4, .floor = 4});
  }
}

TEST(FusedKernels, RangeChecksKeepTheFirstFailure) {
  std::vector<Int> indices(3000, 6);
  indices[2900] = indices[1701] = -2;
  indices[1700] = 7;
  const auto check_twice = [](Backend& kernels, const Views& v) {
    kernels.check_range({.low = 0, .high = 1}, v[0], {});
    kernels.checks_passed(v[4]);
    kernels.check_range({.size = 7, .what = "earlier"}, v[1], v[3]);
    kernels.check_range({.low = 0.5, .high = 1, .what = "later"}, v[2], {});
    kernels.checks_passed(v[5]);
    EXPECT_TRUE(kernels.has_open_checks());
    const auto failed = kernels.take_failed_check().value_or(detail::FailedCheck());
    EXPECT_EQ(std::tuple(failed.check.what, failed.position, failed.integer),
              std::tuple("earlier", 1700, 7));
    EXPECT_FALSE(kernels.has_open_checks());
    kernels.check_range({.low = 0.5, .high = 1}, v[2], {});
    EXPECT_TRUE(std::isnan(kernels.take_failed_check().value_or(detail::FailedCheck()).real));
  };
  expect_conforms(
      {numbers(float16, 2, {0, 1}), integers(indices, int32), numbers(float32, 3, {1, NAN, 0}),
       output(int64, 3000), output(boolean, 1), output(boolean, 1)},
      check_twice);
}

TEST(FusedKernels, MendOnlyTheSumsThatAreNaN) {
  enum Role { Offsets, Indices, Values, X, Mask, U, Y, Dots, Whole };
  const TestPattern pattern = random_pattern(23, 31, {300, 0, 600});
  const Int stored = pattern.offsets.back();
  for (const DType dtype : floating_dtypes) {
    for (const bool transposed : {false, true}) {
      TRACE_CASE(dtype, transposed);
      const Int rows = transposed ? 31 : 23;
      const Int columns = transposed ? 23 : 31;
      const Order order = output_orders[random_below(3)];
      const SparseCase setup{dtype, int32, 9, order, order, Fill::Special};
      const auto mend = [&](Backend& kernels, const Views& v) {
        const detail::PlanCache plans;
        const detail::SparseMatrix a{pattern.compressed(v[Offsets], v[Indices], plans),
                                     v[Values].data, transposed};
        kernels.mend_spmm(a, v[X], v[Mask], v[Y]);
        kernels.mend_dots(&a, v[U], v[X], v[Mask], v[Dots]);
        kernels.mend_dots(nullptr, v[U], v[X], v[Mask], v[Whole]);
      };
      expect_conforms(
          {integers(pattern.offsets, int32), integers(pattern.indices, int32),
           input(dtype, stored, Fill::Whole), dense_input(setup, {columns, 9}),
           coin_flips({columns, 9}), dense_input(setup, {rows, 9}),
           input(dtype, {rows, 9}, Fill::Special, order), input(dtype, stored, Fill::Special),
           input(dtype, {rows, columns}, Fill::Special, order)},
          mend);
    }
  }
}

TEST(FusedKernels, ContiguousMapsTakeRowsThatRepeatAndRaggedEnds) {
  for (const DType dtype : {float32, float16, bfloat16}) {
    for (const Shape& shape : {Shape{37, 72}, Shape{5, 12}, Shape{1, 4099}}) {
      for (const Order order : {Order::RowMajor, Order::RepeatFirst, Order::RepeatAll}) {
        TRACE_CASE(dtype, shape, order);
        const auto maps = [](Backend& kernels, const Views& v) {
          kernels.binary(detail::BinaryOp::Sub, v[0], v[1], v[3]);
          kernels.where(v[2], v[1], Scalar(2.0), v[4]);
          kernels.compare(detail::CompareOp::Less, v[1], v[0], v[5]);
          kernels.copy(v[1], v[6]);
          kernels.unary_gradient(detail::UnaryOp::Relu, v[1], v[0], v[7]);
        };
        expect_conforms(
            {input(dtype, shape, Fill::Special), input(dtype, shape, Fill::Real, order),
             coin_flips(shape), output(dtype, shape), output(dtype, shape), output(boolean, shape),
             output(dtype == float32 ? bfloat16 : float32, shape), output(dtype, shape)},
            maps);
      }
    }
  }
}

}  // namespace
}  // namespace sievegrad::test
