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
        SIEVEGRAD_TRACE(shape, from, to);
        check(shape, from, to);
      }
    }
  }
  for (const Int size : awkward_sizes) check(size, Order::RowMajor, Order::RowMajor);
}

void copy(Backend& kernels, const Views& v) { kernels.copy(v[0], v[1]); }

Tolerance tolerance_of(UnaryOp op) {
  if (op <= UnaryOp::Round) return same_bits;
  // In the far tail, rounding x / sqrt(2) alone costs erfc many units; the slope crosses zero.
  if (op == UnaryOp::Gelu) return {.ulps = 16, .floor = 0.01};
  if (op == UnaryOp::GeluSlope) return {.ulps = 8, .floor = 0.5};
  if (op == UnaryOp::Sigmoid) return {.ulps = 6, .floor = 1e-30};
  return {.ulps = 6, .signed_zeros = true};
}

TEST(Copy, ConvertsBetweenAllDtypes) {
  for (const DType from : all_dtypes) {
    for (const DType to : all_dtypes) {
      for (const Order order : {Order::RowMajor, Order::ColumnMajor}) {
        SIEVEGRAD_TRACE(from, to, order);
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
        SIEVEGRAD_TRACE(dtype, order);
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
      const auto op = static_cast<UnaryOp>(code);
      if (!is_floating_point(dtype) && (op > UnaryOp::Relu || dtype == boolean)) continue;
      SIEVEGRAD_TRACE(dtype, op);
      expect_conforms(
          {input(dtype, 1001, Fill::Special), output(dtype, 1001), input(dtype, 99, Fill::Real)},
          [&](Backend& kernels, const Views& v) {
            kernels.unary(op, v[0], v[1]);
            kernels.unary(op, v[2], v[2]);
          },
          tolerance_of(op));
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
      if (!is_floating_point(dtype) && (op == BinaryOp::Div || op >= BinaryOp::ReluGrad)) continue;
      for (const Order order : {Order::RowMajor, Order::RepeatAll}) {
        SIEVEGRAD_TRACE(dtype, op, order);
        expect_conforms(
            {input(dtype, 601, Fill::Special), input(dtype, 601, Fill::Special, order),
             output(dtype, 601)},
            [&](Backend& kernels, const Views& v) {
              kernels.binary(op, v[1], v[0], v[2]);
              kernels.binary(op, v[0], v[1], v[0]);
            },
            op == BinaryOp::Pow ? Tolerance{.ulps = 8} : same_bits);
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

TEST(Compare, HandlesSpecialValuesInEveryDtypeAndOrder) {
  for (const DType dtype : all_dtypes) {
    for (int code = 0; code < detail::compare_op_count; ++code) {
      for (const Order order : input_orders) {
        SIEVEGRAD_TRACE(dtype, code, order);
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
      SIEVEGRAD_TRACE(dtype, order);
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
