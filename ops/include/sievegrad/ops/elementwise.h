#pragma once

// Elementwise operations, with NumPy's broadcasting and PyTorch's promotion of dtypes.
//
// On a sparse tensor an operation that takes zero to zero keeps the pattern, and one that would
// fill it throws LayoutError. Between sparse tensors `+`, `-`, `maximum` and `minimum` take the
// union of the patterns and `*` the intersection, in the left operand's layout. Sparse `*` or `/`
// strided keeps the pattern; sparse `+` strided is strided, and that operand must have the result's
// shape.

#include <sievegrad/core/tensor.h>

#include <optional>

#pragma GCC visibility push(default)
namespace sievegrad {

/// -x and |x|.
Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
/// -1, 0 or 1; 0 for NaN.
Tensor sign(const Tensor& x);
/// Round down and up to an integer.
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Rounds towards zero.
Tensor trunc(const Tensor& x);
/// Rounds to the nearest integer, and halves to the even one.
Tensor round(const Tensor& x);
/// x - trunc(x).
Tensor frac(const Tensor& x);
/// x^2.
Tensor square(const Tensor& x);
/// max(x, 0), with gradient 0 at 0.
Tensor relu(const Tensor& x);

/// e^x. This and the functions from here to `gelu` give the default dtype for integers.
Tensor exp(const Tensor& x);
/// exp(x) - 1.
Tensor expm1(const Tensor& x);
/// The natural logarithm.
Tensor log(const Tensor& x);
/// log(1 + x).
Tensor log1p(const Tensor& x);
/// 2^x, and the logarithms to the bases 2 and 10.
Tensor exp2(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
/// The square root.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
/// 1 / x.
Tensor reciprocal(const Tensor& x);
/// The trigonometric functions and their inverses, in radians.
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
/// The hyperbolic functions and their inverses.
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor tanh(const Tensor& x);
/// Convert between degrees and radians.
Tensor deg2rad(const Tensor& x);
Tensor rad2deg(const Tensor& x);
/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x);
/// The error function.
Tensor erf(const Tensor& x);
/// x times the standard normal distribution function of x.
Tensor gelu(const Tensor& x);

/// The formula that `gelu` uses.
enum class GeluApproximation : std::uint8_t { None, Tanh };
/// The options of `gelu`.
struct GeluOptions {
  /// Tanh gives x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2, as in GPT-2.
  GeluApproximation approximate = GeluApproximation::None;
};
/// `gelu`, exact or approximated.
Tensor gelu(const Tensor& x, const GeluOptions& options);

/// x where it is positive, else negative_slope x.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// x sigmoid(x).
Tensor silu(const Tensor& x);
/// log(1 + exp(beta x)) / beta, or x itself where beta x is above the threshold.
Tensor softplus(const Tensor& x, double beta = 1, double threshold = 20);

/// a + b, a - b and a b.
Tensor add(const Operand& a, const Operand& b);
Tensor sub(const Operand& a, const Operand& b);
Tensor mul(const Operand& a, const Operand& b);
/// True division: integers give the default dtype.
Tensor div(const Operand& a, const Operand& b);
/// floor(a / b). Integer division by zero throws.
Tensor floor_divide(const Operand& a, const Operand& b);
/// a - b * floor(a / b).
Tensor remainder(const Operand& a, const Operand& b);
/// trunc(a / b), which is PyTorch's `div` with the rounding mode "trunc".
Tensor trunc_divide(const Operand& a, const Operand& b);
/// a - b * trunc(a / b).
Tensor fmod(const Operand& a, const Operand& b);
/// `base` to the power of `exponent`.
Tensor pow(const Operand& base, const Operand& exponent);
/// The larger and the smaller element. NaN wins, and ties share the gradient equally.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
/// The same, but any number wins over NaN, and at a tie `a` gets the gradient.
Tensor fmax(const Tensor& a, const Tensor& b);
Tensor fmin(const Tensor& a, const Tensor& b);
/// min(max(x, low), high), with gradient 1 from `low` to `high` inclusive. The bounds promote an
/// integer tensor as operands do, so integer ones are exact.
Tensor clamp(const Tensor& x, const std::optional<Operand>& low,
             const std::optional<Operand>& high = {});
inline Tensor clamp_min(const Tensor& x, const Operand& low) { return clamp(x, low); }
inline Tensor clamp_max(const Tensor& x, const Operand& high) { return clamp(x, {}, high); }

/// start + weight (end - start), which is exact at the weights 0 and 1.
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);
/// input + value a b.
Tensor addcmul(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value = 1);
/// input + value a / b.
Tensor addcdiv(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value = 1);

/// Arithmetic as operators. Either side may be a number.
inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }

}  // namespace sievegrad
#pragma GCC visibility pop
