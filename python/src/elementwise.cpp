#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/detail/scaled_term.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using Any = const Operand&;
using Unary = Tensor (*)(X);
using Binary = Tensor (*)(Any, Any);
using Update = Tensor (Tensor::*)(Any) const;

/// Also `name_`, which writes the result over its input.
void unary(Binder& b, const std::string& name, Unary function, const char* formula) {
  b.operation(name.c_str(), function, formula);
  b.method((name + "_").c_str(),
           [function](const Self& self) {
             return write_to(self, 0, [function](X x) {
               const Tensor result =
                   function(detail::is_differentiating() && may_require_grad(x) ? x.clone() : x);
               if (result.dtype() != x.dtype()) {
                 throw DTypeError("the result is floating, which a " + to_string(x.dtype()) +
                                  " target cannot hold. Make a new tensor.");
               }
               x.copy_(result);
             });
           },
           (name + ", in place.").c_str());
}

/// `__name__`, and `__rname__` if `reflected`.
void python_operator(Binder& b, const std::string& name, Binary function, bool reflected = true) {
  b.method(("__" + name + "__").c_str(), unlocking(function), "", py::is_operator(), "other"_a);
  if (!reflected) return;
  b.method(("__r" + name + "__").c_str(),
           [call = unlocking(function)](Any self, Any other) { return call(other, self); }, "",
           py::is_operator(), "other"_a);
}

void in_place(Binder& b, const char* method, const char* symbol, Update update, const char* doc) {
  const auto write = [update](const Self& self, Any other) {
    return write_to(self, other, [&](X x) { (x.*update)(other); });
  };
  b.method(symbol, write, "", py::is_operator(), "other"_a);
  if (method != nullptr) b.method(method, write, doc, "other"_a);
}

/// alpha * other, as a term of its sum with `x`.
Operand scaled(std::string_view name, Any x, Any other, Scalar alpha) {
  if (alpha.to_double() == 1) return other;
  const DType dtype = detail::result_type(x, other);
  detail::Tracer* tracer = detail::active_tracer();
  if (tracer != nullptr && !other.is_number() && is_floating_point(dtype)) {
    return detail::scaled_term(other, alpha, dtype);
  }
  // These numbers are computed with, so a dynamic size among them becomes a fixed one.
  const auto read = [&](Scalar given) {
    return tracer != nullptr && given.dtype() == int64 ? Scalar(tracer->read(given.to<Int>()))
                                                       : given;
  };
  const detail::ErrorScope scope(name);
  return detail::scaled_term(other.is_number() ? read(other.number()) : other, read(alpha), dtype);
}

template <Binary function, Update update>
void with_alpha(Binder& b, const std::string& name, const char* formula) {
  static const std::string own_name = name;
  b.operation(
      name.c_str(),
      +[](Any x, Any other, Scalar alpha) {
        Tensor result = function(x, scaled(own_name, x, other, alpha));
        if (alpha.to_double() == 1) return result;
        const DType dtype = detail::result_type(x, other);
        return result.dtype() == dtype ? result : result.to(dtype);
      },
      formula, "other"_a, py::kw_only(), "alpha"_a = 1);
  b.method((name + "_").c_str(),
           [](const Self& self, Any other, Scalar alpha) {
             return write_to(self, other,
                             [&](X x) { (x.*update)(scaled(own_name, x, other, alpha)); });
           },
           (name + ", in place.").c_str(), "other"_a, py::kw_only(), "alpha"_a = 1);
}

using Bound = const std::optional<Operand>&;

Tensor bounded(X x, Bound low, Bound high) {
  const detail::ErrorScope scope("clamp");
  const auto number = [](Bound bound) {
    return bound && bound->is_number() ? std::optional(bound->number()) : std::nullopt;
  };
  if ((!low || number(low)) && (!high || number(high))) return clamp(x, number(low), number(high));
  const auto held = [](X y, Binary is_beyond, Bound bound) {
    if (!bound) return y;
    Tensor yields = is_beyond(y, *bound);
    if (!yields.is_sparse() && !bound->is_number() && !bound->tensor().is_sparse()) {
      yields = logical_or(yields, bound->tensor() != bound->tensor());  // NaN wins.
    }
    return where(yields, *bound, y);
  };
  return held(held(x, lt, low), gt, high);
}

void bind_unary(Binder& b) {
  unary(b, "neg", neg, "-x.");
  unary(b, "abs", abs, "|x|.");
  unary(b, "sign", sign, "-1, 0 or 1; 0 for NaN.");
  unary(b, "floor", floor, "The largest integer at or below x.");
  unary(b, "ceil", ceil, "The smallest integer at or above x.");
  unary(b, "trunc", trunc, "The nearest integer towards zero.");
  unary(b, "round", round, "The nearest integer; halves go to the even one.");
  unary(b, "square", square, "x^2.");
  unary(b, "relu", relu, "max(x, 0), with gradient 0 at 0.");
  unary(b, "exp", exp, "e^x. Refuses a sparse tensor, which it would fill.");
  unary(b, "expm1", expm1, "e^x - 1.");
  unary(b, "log", log, "ln(x). Refuses a sparse tensor, which it would fill.");
  unary(b, "log1p", log1p, "ln(1 + x).");
  unary(b, "sqrt", sqrt, "x^(1/2).");
  unary(b, "rsqrt", rsqrt, "x^(-1/2). Refuses a sparse tensor, which it would fill.");
  unary(b, "reciprocal", reciprocal, "1 / x. Refuses a sparse tensor, which it would fill.");
  unary(b, "sin", sin, "sin(x).");
  unary(b, "cos", cos, "cos(x). Refuses a sparse tensor, which it would fill.");
  unary(b, "tan", tan, "tan(x).");
  unary(b, "asin", asin, "The inverse of sin.");
  unary(b, "atan", atan, "The inverse of tan.");
  unary(b, "sinh", sinh, "(e^x - e^-x) / 2.");
  unary(b, "cosh", cosh, "(e^x + e^-x) / 2. Refuses a sparse tensor, which it would fill.");
  unary(b, "asinh", asinh, "The inverse of sinh.");
  unary(b, "atanh", atanh, "The inverse of tanh.");
  unary(b, "tanh", tanh, "tanh(x).");
  unary(b, "sigmoid", sigmoid, "1 / (1 + e^-x). Refuses a sparse tensor, which it would fill.");
  unary(b, "erf", erf, "2 / sqrt(pi) times the integral of e^(-t^2) from 0 to x.");
  b.method("__neg__", unlocking(Unary{neg}), "");
  b.method("__abs__", unlocking(Unary{abs}), "");
  b.operation("clamp", bounded,
              "min(max(x, min), max), with gradient 1 between the bounds inclusive.",
              "min"_a = py::none(), "max"_a = py::none());
}

void bind_arithmetic(Binder& b) {
  with_alpha < add,
      &Tensor::operator+=>(
          b, "add", "input + alpha * other. Two sparse tensors give the union of their patterns.");
  with_alpha < sub,
      &Tensor::operator-=>(
          b, "sub", "input - alpha * other. Two sparse tensors give the union of their patterns.");
  b.operation("mul", mul, "input * other, stored where every sparse operand is.", "other"_a);
  b.operation("div", Binary{div}, "input / other, on the pattern of a sparse input.", "other"_a);
  b.operation("floor_divide", floor_divide, "floor(input / other).", "other"_a);
  b.operation("remainder", Binary{remainder}, "input - other * floor(input / other).", "other"_a);
  b.operation("pow", Binary{pow}, "input^exponent.", "exponent"_a);
  b.operation("maximum", maximum, "The larger one. Ties share the gradient.", "other"_a);
  b.operation("minimum", minimum, "The smaller one. Ties share the gradient.", "other"_a);
  python_operator(b, "add", add);
  python_operator(b, "sub", sub);
  python_operator(b, "mul", mul);
  python_operator(b, "truediv", div);
  python_operator(b, "floordiv", floor_divide);
  python_operator(b, "mod", remainder);
  python_operator(b, "pow", pow);
  in_place(b, nullptr, "__iadd__", &Tensor::operator+=, "");
  in_place(b, nullptr, "__isub__", &Tensor::operator-=, "");
  in_place(b, "mul_", "__imul__", &Tensor::operator*=, "mul, in place.");
  in_place(b, "div_", "__itruediv__", &Tensor::operator/=, "div, in place.");
  b.method(
      "copy_",
      [](const Self& self, X src) { return write_to(self, src, [&](X x) { x.copy_(src); }); },
      "Writes src, broadcast, over this tensor. A pattern never changes.", "src"_a);
  b.method(
      "fill_",
      [](const Self& self, Scalar value) {
        return write_to(self, 0, [&](X x) { x.fill_(value); });
      },
      "Sets every stored entry.", "value"_a);
}

void bind_comparisons(Binder& b) {
  for (const auto& [name, function, formula] :
       std::initializer_list<std::tuple<const char*, Binary, const char*>>{
           {"eq", eq, "input == other."},
           {"ne", ne, "input != other."},
           {"lt", lt, "input < other."},
           {"le", le, "input <= other."},
           {"gt", gt, "input > other."},
           {"ge", ge, "input >= other."}}) {
    b.operation(name, function, formula, "other"_a);
    python_operator(b, name, function, false);
  }
  b.operation("logical_not", logical_not, "input == 0.");
  b.operation("logical_and", logical_and, "Where both are nonzero.", "other"_a);
  b.operation("logical_or", logical_or, "Where either is nonzero.", "other"_a);
  b.operation("isnan", Unary{isnan}, "input != input.");
  b.operation("isinf", Unary{isinf}, "|input| == infinity.");
  b.operation(
      "nan_to_num",
      +[](X x, std::optional<double> nan, std::optional<double> posinf,
          std::optional<double> neginf) {
        return nan_to_num(x, {nan.value_or(0), posinf, neginf});
      },
      "Numbers in place of NaN and the infinities: by default 0 and the ends of the dtype's range.",
      "nan"_a = 0.0, "posinf"_a = py::none(), "neginf"_a = py::none());
  b.operation("isfinite", Unary{isfinite}, "|input| < infinity.");
  b.operation("equal", equal, "Whether shapes and values are equal, in any layouts.", "other"_a);
  b.operation(
      "allclose",
      +[](X x, X other, double rtol, double atol, bool equal_nan) {
        return allclose(x, other, {rtol, atol, equal_nan});
      },
      "Whether |input - other| <= atol + rtol * |other| everywhere.", "other"_a, "rtol"_a = 1e-5,
      "atol"_a = 1e-8, "equal_nan"_a = false);
  b.function("where", unlocking(where), "input where the bool condition holds, else other.",
             "condition"_a, "input"_a, "other"_a);
}

}  // namespace

void bind_elementwise(Binder& b) {
  bind_unary(b);
  bind_arithmetic(b);
  bind_comparisons(b);
}

}  // namespace sievegrad::python
