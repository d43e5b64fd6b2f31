#pragma once

// Special functions. They follow the rules of elementwise.h, and give the default dtype for
// integers.

#include <sievegrad/ops/elementwise.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// 1 - erf(x), without cancellation.
Tensor erfc(const Tensor& x);
/// The inverse of `erf`.
Tensor erfinv(const Tensor& x);
/// log |gamma(x)|.
Tensor lgamma(const Tensor& x);
/// The derivative of `lgamma`.
Tensor digamma(const Tensor& x);
/// sin(pi x) / (pi x), and 1 at 0.
Tensor sinc(const Tensor& x);
/// log(x / (1 - x)). With `eps`, x is first clamped to [eps, 1 - eps].
Tensor logit(const Tensor& x, std::optional<double> eps = {});

/// The angle of the point (b, a), from -pi to pi. The gradient is 0 at the origin.
Tensor atan2(const Operand& a, const Operand& b);
/// sqrt(a^2 + b^2), without overflow. The gradient is 0 at the origin.
Tensor hypot(const Operand& a, const Operand& b);
/// log(exp(a) + exp(b)), without overflow.
Tensor logaddexp(const Operand& a, const Operand& b);
/// a log(b), and 0 where a is 0 and b is not NaN. It keeps the pattern of a sparse `a`.
Tensor xlogy(const Operand& a, const Operand& b);

}  // namespace sievegrad
#pragma GCC visibility pop
