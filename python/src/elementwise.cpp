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

/// `__name__`, and `__rname__` if `reflected`.
void python_operator(Binder& b, const std::string& name, Binary function, bool reflected = true) {
  b.method(("__" + name + "__").c_str(), unlocking(function), "", py::is_operator(), "other"_a);
  if (!reflected) return;
  b.method(("__r" + name + "__").c_str(),
           [call = unlocking(function)](Any self, Any other) { return call(other, self); }, "",
           py::is_operator(), "other"_a);
}

void in_place(Binder& b, const char* symbol, Update update) {
  const auto write = [update](const Self& self, Any other) {
    return write_to(self, other, [&](X x) { (x.*update)(other); });
  };
  b.method(symbol, write, "", py::is_operator(), "other"_a);
}

/// alpha * other, as a term of its sum with `x`.
Operand scaled(std::string_view name, Any x, Any other, Scalar alpha) {
  if (alpha.to_double() == 1) return other;
  const DType dtype = result_type(x, other);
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

template <Update update, Binary function>
void with_alpha(Binder& b, const std::string& name, const char* formula) {
  static const std::string own_name = name;
  b.operation(
      name.c_str(),
      +[](Any x, Any other, Scalar alpha) {
        Tensor result = function(x, scaled(own_name, x, other, alpha));
        if (alpha.to_double() == 1) return result;
        const DType dtype = result_type(x, other);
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

using Rounding = const std::optional<std::string>&;

Tensor divided(Any x, Any other, Rounding mode) {
  if (!mode) return div(x, other);
  const detail::ErrorScope scope("div");
  const bool truncates = choice<int>("rounding_mode", *mode, {"trunc", "floor"}) == 0;
  return truncates ? trunc_divide(x, other) : floor_divide(x, other);
}

Self divide_in_place(const Self& self, Any other, Rounding mode) {
  return write_to(self, other, [&](X x) {
    return mode ? write_result("div_", x, divided(x, other, mode)) : x /= other;
  });
}

}  // namespace

void bind_elementwise(Binder& b) {
  b.method("__neg__", unlocking(Unary{neg}), "");
  b.method("__abs__", unlocking(Unary{abs}), "");
  b.method(
      "__pos__", [](const Self& self) { return self; }, "");
  b.method("__invert__", unlocking(Unary{bitwise_not}), "");
  b.operation("clamp_min", clamp_min, "clamp(input, min=min).", "min"_a);
  b.operation("clamp_max", clamp_max, "clamp(input, max=max).", "max"_a);
  b.operation("div", divided,
              "input / other, on the pattern of a sparse input. With the rounding_mode 'trunc' or "
              "'floor' it is rounded so, and integers stay integers.",
              "other"_a, py::kw_only(), "rounding_mode"_a = py::none());
  b.method("div_", divide_in_place, "div, in place.", "other"_a, py::kw_only(),
           "rounding_mode"_a = py::none());

  with_alpha<&Tensor::operator+=, add>(
      b, "add", "input + alpha * other. Two sparse tensors give the union of their patterns.");
  with_alpha<&Tensor::operator-=, sub>(
      b, "sub", "input - alpha * other. Two sparse tensors give the union of their patterns.");
  python_operator(b, "add", add);
  python_operator(b, "sub", sub);
  python_operator(b, "mul", mul);
  python_operator(b, "truediv", div);
  python_operator(b, "floordiv", floor_divide);
  python_operator(b, "mod", remainder);
  python_operator(b, "pow", pow);
  python_operator(b, "and", bitwise_and);
  python_operator(b, "or", bitwise_or);
  python_operator(b, "xor", bitwise_xor);
  python_operator(b, "lshift", bitwise_left_shift);
  python_operator(b, "rshift", bitwise_right_shift);
  in_place(b, "__iadd__", &Tensor::operator+=);
  in_place(b, "__isub__", &Tensor::operator-=);
  in_place(b, "__imul__", &Tensor::operator*=);
  in_place(b, "__itruediv__", &Tensor::operator/=);

  python_operator(b, "eq", eq, false);
  python_operator(b, "ne", ne, false);
  python_operator(b, "lt", lt, false);
  python_operator(b, "le", le, false);
  python_operator(b, "gt", gt, false);
  python_operator(b, "ge", ge, false);
  b.operation("equal", equal, "Whether shapes and values are equal, in any layouts.", "other"_a);
  b.operation(
      "allclose",
      +[](X x, X other, double rtol, double atol, bool equal_nan) {
        return allclose(x, other, {rtol, atol, equal_nan});
      },
      "Whether |input - other| <= atol + rtol * |other| everywhere.", "other"_a, "rtol"_a = 1e-5,
      "atol"_a = 1e-8, "equal_nan"_a = false);
}

}  // namespace sievegrad::python
