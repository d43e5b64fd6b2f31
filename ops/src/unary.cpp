#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include <cmath>

#include "promotion.h"

namespace sievegrad {
namespace {

using namespace detail;
using enum UnaryOp;

Array unary_values(UnaryOp op, const Array& x) {
  if (is_floating_point(x.dtype())) return prim::unary(op, x);
  if (op == Floor || op == Ceil || op == Trunc || op == Round) return prim::clone(x);
  if (op != Neg && op != Abs && op != Sign && op != Relu) {
    return prim::unary(op, prim::cast(x, float32));
  }
  if (x.dtype() != boolean) return prim::unary(op, x);
  if (op == Neg) fail<DTypeError>("cannot negate bool. Use logical_not.");
  return prim::clone(x);
}

/// `y` with `bound` wherever it lies beyond it, which is below for a lower bound.
Array held_to(const Array& y, Scalar bound, bool is_lower) {
  const bool lies_below = bound.to_double() < 0;
  // An integer that is beyond the whole dtype on the bound's own side limits nothing.
  if (!is_floating_point(y.dtype()) && !fits(bound, y.dtype()) && lies_below == is_lower) {
    return prim::clone(y);
  }
  check_fits(bound, y.dtype());
  const Array limit = prim::number(bound, y);
  if (std::isnan(bound.to_double())) return y + limit;
  return prim::where(prim::compare(CompareOp::Less, is_lower ? y : limit, is_lower ? limit : y),
                     limit, y);
}

Tensor unary(UnaryOp op, const Tensor& x) {
  SIEVEGRAD_TRACE(
      prim::name_of(op), [=](const auto&... given) { return unary(op, given...); }, x);
  return enter(prim::name_of(op), {x}, [&] {
    if (x.is_masked()) return map_present(x, [&](const Tensor& v) { return unary(op, v); });
    if (x.is_sparse()) check_keeps_zero(op, x);
    return wrap(unary_values(op, values_of(x)), pattern_of(x));
  });
}

}  // namespace

Tensor neg(const Tensor& x) { return unary(Neg, x); }
Tensor abs(const Tensor& x) { return unary(Abs, x); }
Tensor sign(const Tensor& x) { return unary(Sign, x); }
Tensor floor(const Tensor& x) { return unary(Floor, x); }
Tensor ceil(const Tensor& x) { return unary(Ceil, x); }
Tensor trunc(const Tensor& x) { return unary(Trunc, x); }
Tensor round(const Tensor& x) { return unary(Round, x); }
Tensor relu(const Tensor& x) { return unary(Relu, x); }
Tensor exp(const Tensor& x) { return unary(Exp, x); }
Tensor expm1(const Tensor& x) { return unary(Expm1, x); }
Tensor log(const Tensor& x) { return unary(Log, x); }
Tensor log1p(const Tensor& x) { return unary(Log1p, x); }
Tensor sqrt(const Tensor& x) { return unary(Sqrt, x); }
Tensor rsqrt(const Tensor& x) { return unary(Rsqrt, x); }
Tensor reciprocal(const Tensor& x) { return unary(Reciprocal, x); }
Tensor sin(const Tensor& x) { return unary(Sin, x); }
Tensor cos(const Tensor& x) { return unary(Cos, x); }
Tensor tan(const Tensor& x) { return unary(Tan, x); }
Tensor asin(const Tensor& x) { return unary(Asin, x); }
Tensor atan(const Tensor& x) { return unary(Atan, x); }
Tensor sinh(const Tensor& x) { return unary(Sinh, x); }
Tensor cosh(const Tensor& x) { return unary(Cosh, x); }
Tensor asinh(const Tensor& x) { return unary(Asinh, x); }
Tensor atanh(const Tensor& x) { return unary(Atanh, x); }
Tensor tanh(const Tensor& x) { return unary(Tanh, x); }
Tensor sigmoid(const Tensor& x) { return unary(Sigmoid, x); }
Tensor erf(const Tensor& x) { return unary(Erf, x); }
Tensor gelu(const Tensor& x) { return unary(Gelu, x); }

Tensor square(const Tensor& x) {
  SIEVEGRAD_TRACE("square", square, x);
  return enter("square", {x}, [&] {
    // Two sparse factors are a merge, which would give up 2:4.
    return x.layout() == sparse_semi_structured ? x.with_values(square(x.flat_values())) : x * x;
  });
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  SIEVEGRAD_TRACE("leaky_relu", leaky_relu, x, negative_slope);
  return enter("leaky_relu", {x}, [&] {
    check_floating(x);
    const Array values = prim::widen(filled(x));
    const Array is_positive = prim::compare(CompareOp::Less, prim::number(0, values), values);
    return wrap_like(
        prim::cast(prim::where(is_positive, values, values * negative_slope), x.dtype()), x);
  });
}

Tensor silu(const Tensor& x) {
  SIEVEGRAD_TRACE("silu", silu, x);
  return enter("silu", {x}, [&] {
    check_floating(x);
    const Array values = prim::widen(filled(x));
    return wrap_like(prim::cast(values * prim::unary(Sigmoid, values), x.dtype()), x);
  });
}

Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high) {
  SIEVEGRAD_TRACE("clamp", clamp, x, low, high);
  return enter("clamp", {x}, [&] {
    if (!low && !high) fail<ValueError>("needs a lower bound, an upper bound or both.");
    const bool keeps_zero = low.value_or(0).to_double() <= 0 && high.value_or(0).to_double() >= 0;
    if (x.is_sparse() && !x.is_masked() && !keeps_zero) refuse_to_fill(x);
    Array y = prim::cast(filled(x), promote_types(result_type(x, low.value_or(false)),
                                                  result_type(x, high.value_or(false))));
    if (low) y = held_to(y, *low, true);
    if (high) y = held_to(y, *high, false);
    return wrap_like(y, x);
  });
}

}  // namespace sievegrad
