#pragma once

// Turns the rows of unary_functions.def into functions, for the reference, the CPU and CUDA.

#include <sievegrad/kernels/detail/special_math.h>

#include <numbers>

namespace sievegrad::detail::math {

/// The density of the standard normal distribution at 0.
inline constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
/// The tanh estimate of GELU is x sigmoid(gelu_linear x + gelu_cubic x^3).
inline constexpr double gelu_linear = 4 * normal_peak;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;
/// From this x^2 on, its slope is exactly 0 or 1. The slope takes no larger square, since one that
/// overflowed would give 0 times infinity.
inline constexpr double gelu_flat_square = 1e4;

/// The `value` and `gradient` of one row.
template <UnaryOp Op>
struct Formulas;

// These three are the words of the formulas, for numbers. Autograd supplies them for Arrays.

template <UnaryOp Op, class V>
SIEVEGRAD_SHARED V of(const V& x, double p = 0) {
  if constexpr (std::is_arithmetic_v<V>) {
    return Formulas<Op>::value(x, static_cast<V>(p), V(0));
  } else {
    return unary_of(UnaryFunction(Op, p), x);
  }
}

template <class A, class B>
SIEVEGRAD_SHARED std::common_type_t<A, B> choose(bool condition, A a, B b) {
  return condition ? a : b;
}

template <std::floating_point T>
SIEVEGRAD_SHARED T zero_like(T) {
  return 0;
}

template <class T, class V>
SIEVEGRAD_SHARED V gelu_tanh_slope(const V& x) {
  const V unbounded = x * x;
  const V square = choose(unbounded > T(gelu_flat_square), T(gelu_flat_square), unbounded);
  const V logit = x * (T(gelu_linear) + T(gelu_cubic) * square);
  const V rising = of<UnaryOp::Sigmoid>(logit);
  const V bell = rising * of<UnaryOp::Sigmoid>(-logit);
  return rising + bell * x * (T(gelu_linear) + T(3 * gelu_cubic) * square);
}

template <class V>
SIEVEGRAD_SHARED V mish_slope(const V& x) {
  const V soft = -of<UnaryOp::LogSigmoid>(-x);
  const V gate = of<UnaryOp::Tanh>(soft);
  // This is 1 - gate^2, without the cancellation.
  const V bend = (gate + 1) * 2 * of<UnaryOp::Sigmoid>(soft * -2);
  return gate + x * of<UnaryOp::Sigmoid>(x) * bend;
}

// The formulas name other rows by their bare codes.
#define SIEVEGRAD_UNARY(code, ...) inline constexpr UnaryOp code = UnaryOp::code;
#include <sievegrad/kernels/detail/unary_functions.def>
#undef SIEVEGRAD_UNARY

// NOLINTBEGIN(bugprone-macro-parentheses): `reads` names a parameter.
#define SIEVEGRAD_UNARY(code, name, integers, reads, value_formula, gradient_formula)  \
  template <>                                                                          \
  struct Formulas<UnaryOp::code> {                                                     \
    template <class T>                                                                 \
    static SIEVEGRAD_SHARED T value(T x, [[maybe_unused]] T p, [[maybe_unused]] T q) { \
      return static_cast<T>(value_formula);                                            \
    }                                                                                  \
    template <class V, class T>                                                        \
    static SIEVEGRAD_SHARED V gradient(const V& dy, [[maybe_unused]] const V& reads,   \
                                       [[maybe_unused]] T p, [[maybe_unused]] T q) {   \
      return gradient_formula;                                                         \
    }                                                                                  \
  };
#include <sievegrad/kernels/detail/unary_functions.def>
#undef SIEVEGRAD_UNARY
// NOLINTEND(bugprone-macro-parentheses)

/// f(x). An integer comes back unchanged from a function that does not compute with integers.
template <class T>
SIEVEGRAD_SHARED T unary(UnaryOp op, T x, T p, T q) {
  switch (op) {
#define SIEVEGRAD_UNARY(code, name, integers, ...)                                               \
  case UnaryOp::code:                                                                            \
    if constexpr (std::is_floating_point_v<T> || OnIntegers::integers == OnIntegers::Computes) { \
      x = Formulas<UnaryOp::code>::value(x, p, q);                                               \
    }                                                                                            \
    break;
#include <sievegrad/kernels/detail/unary_functions.def>
#undef SIEVEGRAD_UNARY
  }
  return x;
}

/// dy f'(x), where `read` is x or f(x), as the row says. `V` is `T`, or an Array.
template <class V, class T>
SIEVEGRAD_SHARED V unary_gradient(UnaryOp op, const V& dy, const V& read, T p, T q) {
  switch (op) {
#define SIEVEGRAD_UNARY(code, ...) \
  case UnaryOp::code:              \
    return Formulas<UnaryOp::code>::gradient(dy, read, p, q);
#include <sievegrad/kernels/detail/unary_functions.def>
#undef SIEVEGRAD_UNARY
  }
  return dy;
}

}  // namespace sievegrad::detail::math
