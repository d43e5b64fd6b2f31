#include "conformance.h"

namespace sievegrad::test {
namespace {

using detail::BinaryOp;
using detail::CompareOp;
using detail::UnaryOp;

/// Calls `check(shape, input order, output order)` on shapes with ragged edges, in every order.
void for_each_geometry(const std::function<void(const Shape&, Order, Order)>& check) {
  for (const Shape& shape : {Shape{}, Shape(3), Shape{17, 35}, Shape{3, 1, 5, 4}}) {
    for (const Order from : input_orders) {
      for (const Order to : output_orders) {
        TRACE_CASE(shape, from, to);
        check(shape, from, to);
      }
    }
  }
  for (const Int size : awkward_sizes) check(size, Order::RowMajor, Order::RowMajor);
}

void copy(Backend& kernels, const Views& v) { kernels.copy(v[0], v[1]); }

Tolerance tolerance_of(UnaryOp op) {
  if (op <= UnaryOp::Round) return same_bits;
  // In the far tail, rounding x / sqrt(2) alone costs erfc many units.
  if (op == UnaryOp::Gelu || op == UnaryOp::NormalCdf) return {.ulps = 16, .floor = 0.01};
  // These cross zero, where an error of the C library's is large beside the result.
  if (op >= UnaryOp::Sinc) return {.ulps = 64, .floor = 1};
  if (op == UnaryOp::Sigmoid || op == UnaryOp::Silu || op == UnaryOp::GeluTanh ||
      op == UnaryOp::Mish)
    return {.ulps = 6, .floor = 1e-30};
  return {.ulps = 6, .signed_zeros = true};
}

Tolerance tolerance_of(BinaryOp op) {
  if (op == BinaryOp::LogAddExp) return {.ulps = 8, .floor = 1};  // Its two terms may cancel.
  return op == BinaryOp::Pow || op >= BinaryOp::Atan2 ? Tolerance{.ulps = 8} : same_bits;
}

/// The function with parameters that suit any row.
detail::UnaryFunction function_of(int code) { return {static_cast<UnaryOp>(code), 0.75, 3}; }

TEST(Copy, ConvertsBetweenAllDtypes) {
  for (const DType from : all_dtypes) {
    for (const DType to : all_dtypes) {
      for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
        TRACE_CASE(from, to, order);
        expect_conforms({input(from, {9, 19}, Fill::Special, order), output(to, {9, 19})}, copy,
                        same_bits);
      }
    }
  }
}

TEST(Copy, TakesAnyStrides) {
  for (const DType dtype : {float32, int64, float16, uint8}) {
    for_each_geometry([&](const Shape& shape, Order from, Order to) {
      expect_conforms({input(dtype, shape, Fill::Special, from), output(dtype, shape, to)}, copy,
                      same_bits);
    });
  }
}

TEST(Fill, ConvertsItsValue) {
  for (const DType dtype : all_dtypes) {
    for (const Scalar value : {Scalar(-0.0), Scalar(true), Scalar(-2.7), Scalar(INT64_MAX - 2)}) {
      for (const Order order : output_orders) {
        TRACE_CASE(dtype, order);
        expect_conforms(
            {output(dtype, {5, 19}, order)},
            [&](Backend& kernels, const Views& v) { kernels.fill(value, v[0]); }, same_bits);
      }
    }
  }
}

TEST(Unary, HandlesSpecialValuesInEveryDtype) {
  for (const DType dtype : all_dtypes) {
    for (int code = 0; code < detail::unary_op_count; ++code) {
      const detail::UnaryFunction f = function_of(code);
      const bool takes_integers = info_of(f.op).on_integers == detail::OnIntegers::Computes;
      if (!is_floating_point(dtype) && (!takes_integers || dtype == boolean)) continue;
      TRACE_CASE(dtype, f.op);
      expect_conforms(
          {input(dtype, 1001, Fill::Special), output(dtype, 1001), input(dtype, 99, Fill::Real)},
          [&](Backend& kernels, const Views& v) {
            kernels.unary(f, v[0], v[1]);
            kernels.unary(f, v[2], v[2]);
          },
          tolerance_of(f.op));
    }
  }
}

TEST(UnaryGradient, HandlesSpecialValuesInEveryDtype) {
  for (const DType dtype : floating_dtypes) {
    for (int code = 0; code < detail::unary_op_count; ++code) {
      TRACE_CASE(dtype, code);
      // Slopes cross zero, so their errors are judged against the size of dy.
      expect_conforms(
          {input(dtype, 1201, Fill::Real, input_orders[code % 6]),
           input(dtype, 1201, Fill::Special), input(dtype, 1201, Fill::Real), output(dtype, 1201)},
          [&](Backend& kernels, const Views& v) {
            kernels.unary_gradient(function_of(code), v[0], v[1], v[3]);
            kernels.unary_gradient(function_of(code), v[0], v[2], v[2]);
          },
          {.ulps = 8, .floor = 2});
    }
  }
}

TEST(Unary, TakesAnyStrides) {
  for_each_geometry([](const Shape& shape, Order from, Order to) {
    expect_conforms(
        {input(float32, shape, Fill::Real, from), output(float32, shape, to)},
        [](Backend& kernels, const Views& v) { kernels.unary(UnaryOp::Neg, v[0], v[1]); });
  });
}

TEST(Binary, HandlesSpecialValuesInEveryDtype) {
  for (const DType dtype : all_dtypes) {
    for (int code = 0; code < detail::binary_op_count; ++code) {
      const auto op = static_cast<BinaryOp>(code);
      if (is_floating_point(dtype) ? works_on_bits(op) : needs_floating(op)) continue;
      for (const Order order : {Order::RowMajor, Order::RepeatAll}) {
        TRACE_CASE(dtype, op, order);
        expect_conforms(
            {input(dtype, 601, Fill::Special), input(dtype, 601, Fill::Special, order),
             output(dtype, 601)},
            [&](Backend& kernels, const Views& v) {
              kernels.binary(op, v[1], v[0], v[2]);
              kernels.binary(op, v[0], v[1], v[0]);
            },
            tolerance_of(op));
      }
    }
  }
}

TEST(Binary, TakesAnyStrides) {
  for (const DType dtype : {float32, int64}) {
    for_each_geometry([&](const Shape& shape, Order from, Order to) {
      expect_conforms({input(dtype, shape, Fill::Real, from),
                       input(dtype, shape, Fill::Real, input_orders[random_below(6)]),
                       output(dtype, shape, to), input(dtype, shape, Fill::Real, to)},
                      [](Backend& kernels, const Views& v) {
                        kernels.binary(BinaryOp::Sub, v[0], v[1], v[2]);
                        kernels.binary(BinaryOp::Sub, v[0], v[3], v[3]);
                      });
    });
  }
}

TEST(Binary, MixesHalvesWithFloat32) {
  const std::array dtypes{float16, bfloat16, float32};
  for (const DType left : dtypes) {
    for (const DType right : dtypes) {
      for (const Order order : input_orders) {
        TRACE_CASE(left, right, order);
        const Shape shape{9, 301};
        expect_conforms(
            {input(left, shape, Fill::Special), input(right, shape, Fill::Real, order),
             output(dtypes[random_below(3)], shape, output_orders[random_below(3)]),
             output(boolean, shape)},
            [](Backend& kernels, const Views& v) {
              kernels.binary(BinaryOp::Div, v[0], v[1], v[2]);
              kernels.compare(CompareOp::Less, v[0], v[1], v[3]);
            },
            same_bits);
      }
    }
  }
}

TEST(Elementwise, TakesNumbersByValue) {
  const Shape shape{5, 301};
  for (const DType dtype : all_dtypes) {
    // Neither a half holds the first number, nor a double the second.
    const Scalar number =
        detail::compute::rounded_to(is_floating_point(dtype) ? Scalar(0.1) : Scalar(INT64_MAX - 2),
                                    detail::accumulation_dtype(dtype));
    for (const Order order : input_orders) {
      TRACE_CASE(dtype, order);
      expect_conforms(
          {input(dtype, shape, Fill::Special, order), output(boolean, shape),
           output(dtype, shape, output_orders[random_below(3)]), output(dtype, shape),
           output(dtype, shape), output(dtype, shape)},
          [&](Backend& kernels, const Views& v) {
            kernels.compare(CompareOp::Less, number, v[0], v[1]);
            kernels.binary(BinaryOp::Sub, number, v[0], v[2]);
            kernels.binary(BinaryOp::Mul, v[0], number, v[3]);
            kernels.where(v[1], v[0], number, v[4]);
            kernels.where(v[1], number, Scalar(0), v[5]);
          },
          same_bits);
    }
  }
}

TEST(Compare, HandlesSpecialValuesInEveryDtypeAndOrder) {
  for (const DType dtype : all_dtypes) {
    for (int code = 0; code < detail::compare_op_count; ++code) {
      for (const Order order : input_orders) {
        TRACE_CASE(dtype, code, order);
        const Fill fill = random_below(2) == 0 ? Fill::Special : Fill::Whole;
        expect_conforms({input(dtype, {7, 37}, fill), input(dtype, {7, 37}, fill, order),
                         output(boolean, {7, 37}, output_orders[random_below(3)])},
                        [&](Backend& kernels, const Views& v) {
                          kernels.compare(static_cast<CompareOp>(code), v[0], v[1], v[2]);
                        });
      }
    }
  }
}

TEST(Where, SelectsInEveryDtypeAndOrder) {
  const Shape shape{7, 37};
  for (const DType dtype : all_dtypes) {
    for (const Order order : input_orders) {
      TRACE_CASE(dtype, order);
      expect_conforms(
          {input(boolean, shape, Fill::Whole, input_orders[random_below(6)]),
           input(dtype, shape, Fill::Special), input(dtype, shape, Fill::Special, order),
           output(dtype, shape, output_orders[random_below(3)])},
          [](Backend& kernels, const Views& v) {
            kernels.where(v[0], v[1], v[2], v[3]);
            kernels.where(v[0], v[2], v[1], v[1]);
          },
          same_bits);
    }
  }
}

}  // namespace
}  // namespace sievegrad::test
