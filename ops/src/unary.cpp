#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/dtypes.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/sparse/detail/derivation.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include <numbers>

#include "promotion.h"

namespace sievegrad {
namespace {

using namespace detail;
using enum UnaryOp;

Array unary_values(UnaryFunction f, const Array& x) {
  if (is_floating_point(x.dtype())) return prim::unary(f, x);
  const OnIntegers rule = info_of(f.op).on_integers;
  if (rule == OnIntegers::Converts) return prim::unary(f, prim::cast(x, get_default_dtype()));
  if (f.op == Neg && x.dtype() == boolean) fail<DTypeError>("cannot negate bool. Use logical_not.");
  return rule == OnIntegers::Keeps || x.dtype() == boolean ? prim::clone(x) : prim::unary(f, x);
}

}  // namespace

Tensor detail::unary_result(UnaryFunction f, const Tensor& x) {
  if (info_of(f.op).on_integers == OnIntegers::Refuses) check_floating(x);
  if (x.is_masked())
    return map_values(x, 1, [&](const Array& values) { return unary_values(f, values); });
  if (x.is_sparse()) check_keeps_zero(f, x);
  return wrap(unary_values(f, values_of(x)), pattern_of(x));
}

Tensor detail::call_unary(const Operation<Tensor, const Tensor&>& operation, UnaryFunction f,
                          const Tensor& x) {
  return operation.call(x, [&] { return unary_result(f, x); });
}

const Operation neg_op(neg, "neg(input)", "-x.", pointwise);
Tensor neg(const Tensor& x) {
  return neg_op.call(x, [&] { return is_followed(x) ? x * -1 : unary_result(Neg, x); });
}
const Operation abs_op(abs, "abs(input)", "|x|.", pointwise, tags::Kinks);
Tensor abs(const Tensor& x) { return call_unary(abs_op, Abs, x); }
const Operation sign_op(sign, "sign(input)", "-1, 0 or 1; 0 for NaN.", pointwise, tags::Jumps);
Tensor sign(const Tensor& x) { return call_unary(sign_op, Sign, x); }
const Operation floor_op(floor, "floor(input)", "The largest integer at or below x.", pointwise,
                         tags::Jumps);
Tensor floor(const Tensor& x) { return call_unary(floor_op, Floor, x); }
const Operation ceil_op(ceil, "ceil(input)", "The smallest integer at or above x.", pointwise,
                        tags::Jumps);
Tensor ceil(const Tensor& x) { return call_unary(ceil_op, Ceil, x); }
const Operation trunc_op(trunc, "trunc(input)", "The nearest integer towards zero.", pointwise,
                         tags::Jumps);
Tensor trunc(const Tensor& x) { return call_unary(trunc_op, Trunc, x); }
const Operation round_op(round, "round(input)", "The nearest integer; halves go to the even one.",
                         pointwise, tags::Jumps);
Tensor round(const Tensor& x) { return call_unary(round_op, Round, x); }
const Operation frac_op(frac, "frac(input)", "x - trunc(x).", pointwise, tags::Jumps);
Tensor frac(const Tensor& x) { return call_unary(frac_op, Frac, x); }
const Operation relu_op(relu, "relu(input)", "max(x, 0), with gradient 0 at 0.", pointwise,
                        tags::Kinks);
Tensor relu(const Tensor& x) { return call_unary(relu_op, Relu, x); }
const Operation exp_op(exp, "exp(input)", "e^x.", pointwise, tags::Fills);
Tensor exp(const Tensor& x) { return call_unary(exp_op, Exp, x); }
const Operation expm1_op(expm1, "expm1(input)", "e^x - 1.", pointwise);
Tensor expm1(const Tensor& x) { return call_unary(expm1_op, Expm1, x); }
const Operation log_op(log, "log(input)", "ln(x).", pointwise, tags::Fills, Domain::Positive);
Tensor log(const Tensor& x) { return call_unary(log_op, Log, x); }
const Operation log1p_op(log1p, "log1p(input)", "ln(1 + x).", pointwise, Domain::Positive);
Tensor log1p(const Tensor& x) { return call_unary(log1p_op, Log1p, x); }
const Operation exp2_op(exp2, "exp2(input)", "2^x.", pointwise, tags::Fills);
Tensor exp2(const Tensor& x) { return call_unary(exp2_op, Exp2, x); }
const Operation log2_op(log2, "log2(input)", "The logarithm to base 2.", pointwise, tags::Fills,
                        Domain::Positive);
Tensor log2(const Tensor& x) { return call_unary(log2_op, Log2, x); }
const Operation log10_op(log10, "log10(input)", "The logarithm to base 10.", pointwise, tags::Fills,
                         Domain::Positive);
Tensor log10(const Tensor& x) { return call_unary(log10_op, Log10, x); }
const Operation sqrt_op(sqrt, "sqrt(input)", "x^(1/2).", pointwise, Domain::Positive);
Tensor sqrt(const Tensor& x) { return call_unary(sqrt_op, Sqrt, x); }
const Operation rsqrt_op(rsqrt, "rsqrt(input)", "x^(-1/2).", pointwise, tags::Fills,
                         Domain::Positive);
Tensor rsqrt(const Tensor& x) { return call_unary(rsqrt_op, Rsqrt, x); }
const Operation reciprocal_op(reciprocal, "reciprocal(input)", "1 / x.", pointwise, tags::Fills,
                              Domain::Positive);
Tensor reciprocal(const Tensor& x) { return call_unary(reciprocal_op, Reciprocal, x); }
const Operation sin_op(sin, "sin(input)", "sin(x).", pointwise);
Tensor sin(const Tensor& x) { return call_unary(sin_op, Sin, x); }
const Operation cos_op(cos, "cos(input)", "cos(x).", pointwise, tags::Fills);
Tensor cos(const Tensor& x) { return call_unary(cos_op, Cos, x); }
const Operation tan_op(tan, "tan(input)", "tan(x).", pointwise, Domain::BelowOne);
Tensor tan(const Tensor& x) { return call_unary(tan_op, Tan, x); }
const Operation asin_op(asin, "asin(input)", "The inverse of sin.", pointwise, Domain::BelowOne);
Tensor asin(const Tensor& x) { return call_unary(asin_op, Asin, x); }
const Operation acos_op(acos, "acos(input)", "The inverse of cos.", pointwise, tags::Fills,
                        Domain::BelowOne);
Tensor acos(const Tensor& x) { return call_unary(acos_op, Acos, x); }
const Operation atan_op(atan, "atan(input)", "The inverse of tan.", pointwise);
Tensor atan(const Tensor& x) { return call_unary(atan_op, Atan, x); }
const Operation sinh_op(sinh, "sinh(input)", "(e^x - e^-x) / 2.", pointwise);
Tensor sinh(const Tensor& x) { return call_unary(sinh_op, Sinh, x); }
const Operation cosh_op(cosh, "cosh(input)", "(e^x + e^-x) / 2.", pointwise, tags::Fills);
Tensor cosh(const Tensor& x) { return call_unary(cosh_op, Cosh, x); }
const Operation asinh_op(asinh, "asinh(input)", "The inverse of sinh.", pointwise);
Tensor asinh(const Tensor& x) { return call_unary(asinh_op, Asinh, x); }
const Operation acosh_op(
    acosh, "acosh(input)", "The inverse of cosh, from 1 on.", pointwise, tags::Fills,
    +[](const Tensor& x) { return acosh(square(x) + 1.5); });
Tensor acosh(const Tensor& x) { return call_unary(acosh_op, Acosh, x); }
const Operation atanh_op(atanh, "atanh(input)", "The inverse of tanh.", pointwise,
                         Domain::BelowOne);
Tensor atanh(const Tensor& x) { return call_unary(atanh_op, Atanh, x); }
const Operation tanh_op(tanh, "tanh(input)", "tanh(x).", pointwise, in::Functional);
Tensor tanh(const Tensor& x) { return call_unary(tanh_op, Tanh, x); }
const Operation sigmoid_op(sigmoid, "sigmoid(input)", "1 / (1 + e^-x).", pointwise, tags::Fills,
                           in::Functional);
Tensor sigmoid(const Tensor& x) { return call_unary(sigmoid_op, Sigmoid, x); }
const Operation erf_op(erf, "erf(input)",
                       "2 / sqrt(pi) times the integral of e^(-t^2) from 0 to x.", pointwise);
Tensor erf(const Tensor& x) { return call_unary(erf_op, Erf, x); }
const Operation silu_op(silu, "silu(input)", "x * sigmoid(x).", shapes::on_pattern, in::Private,
                        Domain::All);
Tensor silu(const Tensor& x) { return call_unary(silu_op, Silu, x); }

template <>
std::vector<std::string_view> detail::choices_of<GeluApproximation>() {
  return {"none", "tanh"};
}

const Operation<Tensor, const Tensor&, const GeluOptions&> gelu_op(
    gelu, "gelu(input, approximate='none')",
    "x * (1 + erf(x / sqrt(2))) / 2, or with approximate='tanh' its usual estimate.",
    shapes::on_pattern, in::Functional, Domain::All);
Tensor gelu(const Tensor& x, const GeluOptions& options) {
  const UnaryOp op = options.approximate == GeluApproximation::Tanh ? GeluTanh : Gelu;
  return gelu_op.call(x, options, [&] { return unary_result(op, x); });
}
Tensor gelu(const Tensor& x) { return gelu(x, {}); }

const Operation deg2rad_op(deg2rad, "deg2rad(input)", "x * pi / 180.", pointwise);
Tensor deg2rad(const Tensor& x) {
  return deg2rad_op.call(x, [&] { return x * (std::numbers::pi / 180); });
}

const Operation rad2deg_op(rad2deg, "rad2deg(input)", "x * 180 / pi.", pointwise);
Tensor rad2deg(const Tensor& x) {
  return rad2deg_op.call(x, [&] { return x * (180 / std::numbers::pi); });
}

const Operation square_op(square, "square(input)", "x^2.", pointwise);
Tensor square(const Tensor& x) {
  return square_op.call(x, [&] {
    // Two sparse factors are a merge, which would give up 2:4.
    return x.layout() == sparse_semi_structured ? x.with_values(square(x.flat_values())) : x * x;
  });
}

const Operation leaky_relu_op(leaky_relu, "leaky_relu(input, negative_slope=0.01)",
                              "x where it is positive, else negative_slope * x.",
                              shapes::on_pattern, tags::Kinks, in::Private, Domain::All);
Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return leaky_relu_op.call(x, negative_slope, [&] {
    return unary_result({LeakyRelu, negative_slope}, x);
  });
}

const Operation softplus_op(softplus, "softplus(input, beta=1.0, threshold=20.0)",
                            "ln(1 + e^(beta x)) / beta, or x where beta x is above the threshold.",
                            shapes::on_pattern, tags::Fills, in::Functional, Domain::All);
Tensor softplus(const Tensor& x, double beta, double threshold) {
  return softplus_op.call(x, beta, threshold, [&] {
    return unary_result({Softplus, beta, threshold}, x);
  });
}

}  // namespace sievegrad
