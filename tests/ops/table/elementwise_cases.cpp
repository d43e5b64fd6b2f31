#include <cmath>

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
  return formula(0, 0) == 0 ? also(op, {both_sparse}, {})
                            : also(op, {}, {{"would fill", both_sparse}});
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
  for (OpCase& op : unary_cases()) cases.push_back(std::move(op));
  return cases;
}

}  // namespace sievegrad::test
