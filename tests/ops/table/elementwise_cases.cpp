#include <cmath>
#include <numbers>

#include "op_case.h"

namespace sievegrad::test {
namespace {

using Unary = double (*)(double);
using Binary = double (*)(double, double);
using BinaryCall = Tensor (*)(const Operand&, const Operand&);

/// Sparse inputs work exactly where the formula takes zero to zero.
OpCase unary(const std::string& name, Tensor (*call)(const Tensor&), Unary formula,
             Range range = Range::Signed) {
  OpCase op{.name = name,
            .call = [call](In in) { return call(in[0]); },
            .oracle = [formula](PlainIn in) { return naive::map(in[0], formula); },
            .samples = {{dense({2, 3}, range)}, {dense({}, range)}, {dense({0, 2})}},
            .layout = result::kept};
  if (formula(0) == 0) {
    op.samples.push_back({stored({4, 2}, Fill::EmptyRows, range)});
  } else {
    op.errors.push_back({"Call to_dense() first, or use with_values()", {stored({3, 4})}});
  }
  return op;
}

OpCase binary(const std::string& name, BinaryCall call, Binary formula,
              Range left = Range::Signed) {
  return {.name = name,
          .call = [call](In in) { return call(in[0], in[1]); },
          .oracle = [formula](PlainIn in) { return naive::zip(in[0], in[1], formula); },
          .samples = {{dense({2, 2}, left), dense({2, 2})},
                      {dense({2, 1, 2}, left), dense({3, 1})},
                      {dense({}, left), dense({3})},
                      {dense({0, 1}, left), dense({3})}},
          .errors = {{"do not broadcast", {dense({2, 3}), dense({2})}}},
          .layout = result::kept};
}

OpCase also(OpCase op, const std::vector<Sample>& samples,
            const std::vector<ExpectedError>& errors) {
  op.samples.insert(op.samples.end(), samples.begin(), samples.end());
  op.errors.insert(op.errors.end(), errors.begin(), errors.end());
  return op;
}

OpCase with_number(const std::string& name, Tensor (*call)(const Tensor&), Unary formula) {
  return unary(name, call, formula, Range::Positive);
}

OpCase comparison(const std::string& name, BinaryCall call, Binary formula) {
  OpCase op = binary(name, call, formula);
  op.differentiable = false;
  const Sample both_sparse{stored({3, 4}), stored({3, 4})};
  op = also(op, {}, {{"Call to_dense() first", {stored({2, 4}), dense({2, 4})}}});
  if (formula(0, 0) == 0) return also(op, {both_sparse}, {});
  return also(op, {}, {{"would fill", both_sparse}});
}

OpCases unary_cases() {
  return {
      unary("neg", neg, [](double x) { return -x; }),
      unary("abs", abs, std::abs),
      unary("sign", sign, [](double x) { return x == 0 ? 0 : std::copysign(1, x); }),
      unary("floor", floor, std::floor),
      unary("ceil", ceil, std::ceil),
      unary("round", round, std::nearbyint),
      unary("square", square, [](double x) { return x * x; }),
      unary("relu", relu, [](double x) { return std::max(x, 0.0); }),
      unary("exp", exp, std::exp),
      unary("expm1", expm1, std::expm1),
      unary("log", log, std::log, Range::Positive),
      unary("log1p", log1p, std::log1p, Range::Positive),
      unary("sqrt", sqrt, std::sqrt, Range::Positive),
      unary(
          "rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, Range::Positive),
      unary("reciprocal", reciprocal, [](double x) { return 1 / x; }),
      unary("sin", sin, std::sin),
      unary("cos", cos, std::cos),
      unary("tan", tan, std::tan, Range::BelowOne),
      unary("trunc", trunc, std::trunc),
      unary("asin", asin, std::asin, Range::BelowOne),
      unary("atan", atan, std::atan),
      unary("sinh", sinh, std::sinh),
      unary("cosh", cosh, std::cosh),
      unary("asinh", asinh, std::asinh),
      unary("atanh", atanh, std::atanh, Range::BelowOne),
      unary("silu", silu, [](double x) { return x / (1 + std::exp(-x)); }),
      unary(
          "leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.25); },
          [](double x) { return std::max(x, x / 4); }),
      unary(
          "softplus", [](const Tensor& x) { return softplus(x, 2, 3); },
          [](double x) { return 2 * x > 3 ? x : std::log1p(std::exp(2 * x)) / 2; }),
      unary("tanh", tanh, std::tanh),
      unary("sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }),
      unary("erf", erf, std::erf),
      unary("gelu", gelu, [](double x) { return x * (1 + std::erf(x / std::sqrt(2))) / 2; }),
      unary(
          "gelu/tanh",
          [](const Tensor& x) { return gelu(x, {.approximate = GeluApproximation::Tanh}); },
          [](double x) {
            return x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2;
          }),
      unary(
          "clamp", [](const Tensor& x) { return clamp(x, -1, 2); },
          [](double x) { return std::clamp(x, -1.0, 2.0); }),
      unary(
          "clamp/above_zero", [](const Tensor& x) { return clamp(x, 1); },
          [](double x) { return std::max(x, 1.0); }),
      with_number(
          "add/number", [](const Tensor& x) { return x + 2; }, [](double x) { return x + 2; }),
      with_number(
          "sub/from_number", [](const Tensor& x) { return 2 - x; }, [](double x) { return 2 - x; }),
      with_number(
          "mul/number", [](const Tensor& x) { return 0.3 * x; }, [](double x) { return 0.3 * x; }),
      with_number(
          "div/number", [](const Tensor& x) { return x / 3; }, [](double x) { return x / 3; }),
      with_number(
          "pow/number", [](const Tensor& x) { return pow(x, 2.5); },
          [](double x) { return std::pow(x, 2.5); }),
      with_number(
          "pow/negative_number", [](const Tensor& x) { return pow(x, -1); },
          [](double x) { return 1 / x; }),
      with_number(
          "pow/of_number", [](const Tensor& x) { return pow(2, x); },
          [](double x) { return std::pow(2, x); }),
  };
}

/// By bisection.
double inverse_erf(double y) {
  double x = 0;
  for (int bit = 2; bit > -60; --bit) x += std::ldexp(y < std::erf(x) ? -1 : 1, bit);
  return y == 0 ? 0 : x;
}

/// The series itself, up to where the first terms of its expansion are exact.
double digamma_by_series(double x) {
  const int terms = 2000;
  const double far = x + terms;
  long double sum = std::log(far) - 1 / (2 * far) - 1 / (12 * far * far);
  for (int k = 0; k < terms; ++k) sum -= 1 / (x + k);
  return static_cast<double>(sum);
}

OpCases special_cases() {
  using std::numbers::pi;
  return {
      unary("frac", frac, [](double x) { return x - std::trunc(x); }),
      unary("exp2", exp2, std::exp2),
      unary("log2", log2, std::log2, Range::Positive),
      unary("log10", log10, std::log10, Range::Positive),
      unary("acos", acos, std::acos, Range::BelowOne),
      unary(
          "acosh",
          [](const Tensor& x) { return acosh(x.is_sparse() && !x.is_masked() ? x : x + 2); },
          [](double x) { return std::acosh(x + 2); }, Range::Positive),
      unary("deg2rad", deg2rad, [](double x) { return x * pi / 180; }),
      unary("rad2deg", rad2deg, [](double x) { return x * 180 / pi; }),
      unary("erfc", erfc, std::erfc),
      unary("erfinv", erfinv, inverse_erf, Range::BelowOne),
      unary("lgamma", lgamma, [](double x) { return std::log(std::abs(std::tgamma(x))); }),
      unary("digamma", digamma, digamma_by_series),
      unary("sinc", sinc, [](double x) { return x == 0 ? 1 : std::sin(pi * x) / (pi * x); }),
      unary(
          "logit", [](const Tensor& x) { return logit(abs(x)); },
          [](double x) { return std::log(std::abs(x) / (1 - std::abs(x))); }, Range::BelowOne),
      unary("logsigmoid", logsigmoid, [](double x) { return -std::log1p(std::exp(-x)); }),
      unary("softsign", softsign, [](double x) { return x / (1 + std::abs(x)); }),
      unary("mish", mish, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }),
      unary("hardsigmoid", hardsigmoid, [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }),
      unary("hardswish", hardswish, [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }),
      unary(
          "hardtanh", [](const Tensor& x) { return hardtanh(x, -1, 2); },
          [](double x) { return std::clamp(x, -1.0, 2.0); }),
      unary("relu6", relu6, [](double x) { return std::clamp(x, 0.0, 6.0); }),
      unary(
          "elu", [](const Tensor& x) { return elu(x, 0.5); },
          [](double x) { return x > 0 ? x : std::expm1(x) / 2; }),
      unary(
          "celu", [](const Tensor& x) { return celu(x, 2); },
          [](double x) { return x > 0 ? x : 2 * std::expm1(x / 2); }),
      unary("selu", selu,
            [](double x) {
              return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x));
            }),
  };
}

OpCase without_gradient(OpCase op) {
  op.differentiable = false;
  return op;
}

std::int64_t int_part(double x) { return static_cast<std::int64_t>(x); }

/// The table's inputs are floating, so this truncates them. A shift takes no negative count.
template <BinaryCall call>
Tensor on_integers(const Operand& a, const Operand& b) {
  return call(a.tensor().to(int64), abs(b.tensor()).to(int64));
}

template <Tensor (*call)(const Tensor&, const Tensor&)>
Tensor on_tensors(const Operand& a, const Operand& b) {
  return call(a.tensor(), b.tensor());
}

OpCases discrete_cases(const std::vector<Sample>& merges, const std::vector<Sample>& scalings,
                       const ExpectedError& fills) {
  const auto bitwise = [](const std::string& name, BinaryCall call, Binary formula) {
    return without_gradient(binary(name, call, formula));
  };
  return {
      also(also(bitwise("bitwise_and", on_integers<bitwise_and>,
                        [](double a, double b) -> double {
                          return int_part(a) & int_part(std::abs(b));
                        }),
                merges, {}),
           scalings, {}),
      also(
          bitwise("bitwise_or", on_integers<bitwise_or>,
                  [](double a, double b) -> double { return int_part(a) | int_part(std::abs(b)); }),
          merges, {fills}),
      also(
          bitwise("bitwise_xor", on_integers<bitwise_xor>,
                  [](double a, double b) -> double { return int_part(a) ^ int_part(std::abs(b)); }),
          merges, {fills}),
      also(bitwise(
               "bitwise_left_shift", on_integers<bitwise_left_shift>,
               [](double a, double b) { return std::trunc(a) * std::exp2(int_part(std::abs(b))); }),
           scalings, {}),
      also(bitwise("bitwise_right_shift", on_integers<bitwise_right_shift>,
                   [](double a, double b) {
                     return std::floor(std::trunc(a) / std::exp2(int_part(std::abs(b))));
                   }),
           scalings, {}),
      without_gradient(unary(
          "bitwise_not", [](const Tensor& x) { return ~x.to(int64); },
          [](double x) { return -1 - std::trunc(x); })),
      also(without_gradient(binary(
               "logical_xor",
               [](const Operand& a, const Operand& b) { return logical_xor(a > 0, b > 0); },
               [](double a, double b) -> double { return (a > 0) != (b > 0); })),
           merges, {fills}),
      comparison(
          "isclose",
          [](const Operand& a, const Operand& b) {
            return isclose(a.tensor(), b.tensor(), {.rtol = 0.5, .atol = 0.26});
          },
          [](double a, double b) -> double { return std::abs(a - b) <= 0.26 + std::abs(b) / 2; }),
      without_gradient(unary(
          "isposinf", [](const Tensor& x) { return isposinf(x / 0.0); },
          [](double x) -> double { return x > 0; })),
      without_gradient(unary(
          "isneginf", [](const Tensor& x) { return isneginf(x / 0.0); },
          [](double x) -> double { return x < 0; })),
      without_gradient(unary(
          "isin",
          [](const Tensor& x) {
            return isin(x.to(int64), arange(-1, 3, 2, {.device = x.device()}));
          },
          [](double x) -> double { return std::abs(int_part(x)) == 1; })),
  };
}

OpCase ternary(const std::string& name, Tensor (*call)(In),
               double (*formula)(double, double, double), const std::vector<Sample>& sparse_samples,
               const std::vector<ExpectedError>& errors = {}) {
  const auto oracle = [formula](PlainIn in) {
    const naive::Sizes shape =
        naive::broadcast(naive::broadcast(in[0].shape, in[1].shape), in[2].shape);
    return naive::generate(
        shape, [&](const naive::Sizes& at) { return formula(in[0](at), in[1](at), in[2](at)); });
  };
  return also({.name = name,
               .call = call,
               .oracle = oracle,
               .samples = {{dense({2, 2}), dense({2, 2}), dense({2, 2})},
                           {dense({2, 1}), dense({3}), dense({})},
                           {dense({0, 1}), dense({3}), dense({1})}},
               .errors = {{"do not broadcast", {dense({2, 3}), dense({2}), dense({2})}}},
               .layout = result::kept},
              sparse_samples, errors);
}

OpCases blending_cases() {
  const Sample two_sparse{stored({3, 4}), stored({3, 4}), dense({4})};
  return {
      ternary(
          "lerp", [](In in) { return lerp(in[0], in[1], in[2]); },
          [](double a, double b, double w) { return a + w * (b - a); }, {two_sparse}),
      ternary(
          "addcmul", [](In in) { return addcmul(in[0], in[1], in[2], 0.5); },
          [](double a, double b, double c) { return a + b * c / 2; }, {two_sparse}),
      ternary(
          "addcdiv", [](In in) { return addcdiv(in[0], in[1], in[2], -2); },
          [](double a, double b, double c) { return a - 2 * b / c; }, {two_sparse}),
      ternary(
          "clamp/tensors", [](In in) { return clamp(in[0], in[1], in[2]); },
          [](double x, double low, double high) { return std::min(std::max(x, low), high); },
          {{stored({3, 4}), stored({3, 4}), stored({3, 4})}}, {{"would fill", two_sparse}}),
      also(binary(
               "masked_fill",
               [](const Operand& a, const Operand& b) { return masked_fill(a.tensor(), b > 0, 0); },
               [](double a, double b) { return b > 0 ? 0 : a; }),
           {{stored({3, 4}), dense({4})}, {stored({3, 4}), stored({3, 4})}}, {}),
      {.name = "glu",
       .call = [](In in) { return glu(in[0], 1); },
       .oracle =
           [](PlainIn in) {
             const std::int64_t half = in[0].shape[1] / 2;
             return naive::generate({in[0].shape[0], half}, [&](const naive::Sizes& at) {
               return in[0](at) / (1 + std::exp(-in[0]({at[0], at[1] + half})));
             });
           },
       .samples = {{dense({2, 4})}, {dense({0, 2})}, {stored({4, 4})}},
       .errors = {{"must be even", {dense({2, 3})}}},
       .layout = result::kept},
  };
}

}  // namespace

OpCases elementwise_cases() {
  const std::vector<Sample> merges{{stored({3, 4}), stored({3, 4})},
                                   {stored({4, 3}, Fill::EmptyRows), stored({4, 3}, Fill::Nothing)},
                                   {stored({2, 1}), stored({2, 1, 2})}};
  const std::vector<Sample> scalings{{stored({3, 4}, Fill::StoredZeros), dense({3, 4})},
                                     {stored({4, 3}, Fill::EmptyRows), dense({3})},
                                     {stored({3, 4}), dense({3, 1})},
                                     {stored({3, 4}), dense({})},
                                     {stored({1, 2}), dense({2, 2, 1})}};
  const ExpectedError fills{"would fill", {stored({2, 4}), dense({4})}};
  const ExpectedError sparse_divisor{"the divisor is a sparse", {dense({2, 4}), stored({2, 4})}};
  const Binary plus = [](double a, double b) { return a + b; };
  const Binary times = [](double a, double b) { return a * b; };

  OpCase mixed_sum = binary("add/sparse_and_strided", add, plus);
  mixed_sum.samples = {{stored({3, 4}), dense({3, 4})}, {dense({3, 4}), stored({3, 4})}};
  mixed_sum.layout = result::always_strided;

  OpCases cases{
      also(binary("add", add, plus), merges, {fills}),
      mixed_sum,
      also(binary("sub", sub, [](double a, double b) { return a - b; }), merges, {fills}),
      also(also(binary("mul", mul, times), merges, {}), scalings, {}),
      also(binary("mul/strided_by_sparse", mul, times), {{dense({4}), stored({3, 4})}}, {}),
      also(binary("div", div, [](double a, double b) { return a / b; }), scalings,
           {sparse_divisor}),
      also(binary("pow", pow, std::pow, Range::Positive), {}, {fills}),
      also(binary("maximum", maximum, std::fmax), merges, {fills}),
      also(binary("minimum", minimum, std::fmin), merges, {fills}),
      also(binary("floor_divide", floor_divide,
                  [](double a, double b) { return std::floor(a / b); }),
           {}, {sparse_divisor}),
      also(binary("remainder", remainder,
                  [](double a, double b) { return a - b * std::floor(a / b); }),
           {}, {sparse_divisor}),
      also(binary("trunc_divide", trunc_divide,
                  [](double a, double b) { return std::trunc(a / b); }),
           {}, {sparse_divisor}),
      also(binary("fmod", fmod, std::fmod), {}, {sparse_divisor}),
      also(binary("fmax", on_tensors<fmax>, std::fmax), merges, {fills}),
      also(binary("fmin", on_tensors<fmin>, std::fmin), merges, {fills}),
      also(binary("hypot", hypot, std::hypot), merges, {fills}),
      also(binary("atan2", atan2, std::atan2),
           {{stored({3, 4}), stored({3, 4}, Fill::Random, Range::Positive)}}, {fills}),
      also(binary("logaddexp", logaddexp,
                  [](double a, double b) { return std::log(std::exp(a) + std::exp(b)); }),
           {}, {{"would fill", merges[0]}}),
      also(
          binary(
              "xlogy", [](const Operand& a, const Operand& b) { return xlogy(a, abs(b.tensor())); },
              [](double a, double b) { return a * std::log(std::abs(b)); }),
          scalings, {{"would fill", sparse_divisor.inputs}}),
      comparison("eq", eq, [](double a, double b) -> double { return a == b; }),
      comparison("ne", ne, [](double a, double b) -> double { return a != b; }),
      comparison("lt", lt, [](double a, double b) -> double { return a < b; }),
      comparison("le", le, [](double a, double b) -> double { return a <= b; }),
      comparison("gt", gt, [](double a, double b) -> double { return a > b; }),
      comparison("ge", ge, [](double a, double b) -> double { return a >= b; }),
      binary(
          "where", [](const Operand& a, const Operand& b) { return where(a > 0, a, b); },
          [](double a, double b) { return a > 0 ? a : b; }),
      {.name = "where/sparse",
       .call = [](In in) { return where(in[2] > 0, in[0], in[1]); },
       .oracle =
           [](PlainIn in) {
             return naive::generate(
                 {3, 4}, [&](const naive::Sizes& at) { return in[in[2](at) > 0 ? 0 : 1](at); });
           },
       .samples = {{stored({3, 4}), stored({3, 4}), dense({4})}},
       .errors = {{"would fill", {stored({3, 4}), dense({3, 4}), dense({4})}}},
       .layout = result::kept},
      {.name = "mul_",
       .call =
           [](In in) {
             // A write needs a source that is present wherever its target is.
             const Tensor factor = in[1].is_masked() ? in[1].to_dense().to_tensor(1) : in[1];
             return ((in[0].clone() *= factor) += in[0]) /= factor;
           },
       .oracle =
           [](PlainIn in) {
             return naive::zip(in[0], in[1], [](double a, double b) { return a + a / b; });
           },
       .samples = {{dense({2, 3}), dense({3})}, {stored({3, 4}), dense({3, 1})}},
       .errors = {{"does not broadcast to [3]", {dense({3}), dense({2, 3})}}},
       .layout = result::kept},
  };
  for (const OpCases& more : {unary_cases(), special_cases(),
                              discrete_cases(merges, scalings, fills), blending_cases()}) {
    cases.insert(cases.end(), more.begin(), more.end());
  }
  return cases;
}

}  // namespace sievegrad::test
