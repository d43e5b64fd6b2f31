#include <sievegrad/ops/special.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;

const Operation erfc_op(erfc, "erfc(input)", "1 - erf(x), without cancellation.", pointwise,
                        tags::Fills);
Tensor erfc(const Tensor& x) { return call_unary(erfc_op, UnaryOp::Erfc, x); }
const Operation erfinv_op(erfinv, "erfinv(input)", "The inverse of erf.", pointwise,
                          Domain::BelowOne);
Tensor erfinv(const Tensor& x) { return call_unary(erfinv_op, UnaryOp::Erfinv, x); }
const Operation lgamma_op(lgamma, "lgamma(input)", "ln |gamma(x)|.", pointwise, tags::Fills,
                          Domain::Positive);
Tensor lgamma(const Tensor& x) { return call_unary(lgamma_op, UnaryOp::Lgamma, x); }
const Operation digamma_op(digamma, "digamma(input)", "The derivative of lgamma.", pointwise,
                           tags::Fills, Domain::Positive);
Tensor digamma(const Tensor& x) { return call_unary(digamma_op, UnaryOp::Polygamma, x); }
const Operation sinc_op(sinc, "sinc(input)", "sin(pi x) / (pi x), and 1 at 0.", pointwise,
                        tags::Fills);
Tensor sinc(const Tensor& x) { return call_unary(sinc_op, UnaryOp::Sinc, x); }

const Operation logit_op(
    logit, "logit(input, eps=None)",
    "ln(x / (1 - x)). With eps, x is first clamped to [eps, 1 - eps].", pointwise, tags::Fills,
    Precision::Widened, +[](const Tensor& x) { return logit(sin(x) / 3 + 0.5); });
Tensor logit(const Tensor& x, std::optional<double> eps) {
  return logit_op.call(x, eps, [&] {
    if (!eps) return unary_result(UnaryOp::Logit, x);
    check_setting("eps", *eps, 0, 0.5);
    return unary_result(UnaryOp::Logit, clamp(x, *eps, 1 - *eps));
  });
}

const Operation atan2_op(atan2, "atan2(input, other)",
                         "The angle of the point (other, input), from -pi to pi.", pairwise,
                         tags::Jumps, Domain::All);
Tensor atan2(const Operand& a, const Operand& b) {
  return call_binary(atan2_op, BinaryOp::Atan2, a, b);
}

const Operation hypot_op(
    hypot, "hypot(input, other)",
    "sqrt(input^2 + other^2), without overflow. The gradient is 0 at the origin.", pairwise,
    tags::Kinks, Domain::All);
Tensor hypot(const Operand& a, const Operand& b) {
  return call_binary(hypot_op, BinaryOp::Hypot, a, b);
}

const Operation logaddexp_op(logaddexp, "logaddexp(input, other)",
                             "ln(e^input + e^other), without overflow.", shapes::broadcast,
                             tags::Fills, Domain::All);
Tensor logaddexp(const Operand& a, const Operand& b) {
  return call_binary(logaddexp_op, BinaryOp::LogAddExp, a, b);
}

const Operation xlogy_op(
    xlogy, "xlogy(input, other)",
    "input * ln(other), and 0 where input is 0. It keeps the pattern of a sparse input.", pairwise);
Tensor xlogy(const Operand& a, const Operand& b) {
  return call_binary(xlogy_op, BinaryOp::XLogY, a, b);
}

}  // namespace sievegrad
