#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>

#include <numbers>

namespace sievegrad::detail::prim {
namespace {

using enum UnaryOp;

/// What a derivative is computed from.
enum class Reads { Nothing, Input, Output };

struct Rule {
  std::string_view name;
  Reads reads;
  Array (*vjp)(const Array& dy, const Array& read);
};

Array flat(const Array& dy, const Array&) { return compute::constant_like(dy, 0); }

constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

Rule rule_of(UnaryOp op) {
  using In = const Array&;
  switch (op) {
    case Neg: return {"neg", Reads::Nothing, [](In dy, In) { return -dy; }};
    case Abs: return {"abs", Reads::Input, [](In dy, In x) { return dy * unary(Sign, x.alias()); }};
    case Sign: return {"sign", Reads::Nothing, flat};
    case Relu:
      return {"relu", Reads::Output,
              [](In dy, In y) { return binary(BinaryOp::ReluGrad, dy, y.alias()); }};
    case Floor: return {"floor", Reads::Nothing, flat};
    case Ceil: return {"ceil", Reads::Nothing, flat};
    case Trunc: return {"trunc", Reads::Nothing, flat};
    case Round: return {"round", Reads::Nothing, flat};
    case Exp: return {"exp", Reads::Output, [](In dy, In y) { return dy * y; }};
    case Expm1: return {"expm1", Reads::Input, [](In dy, In x) { return dy * unary(Exp, x); }};
    case Log: return {"log", Reads::Input, [](In dy, In x) { return dy / x; }};
    case Log1p: return {"log1p", Reads::Input, [](In dy, In x) { return dy / (x + 1); }};
    case Sqrt: return {"sqrt", Reads::Output, [](In dy, In y) { return dy / (y * 2); }};
    case Rsqrt: return {"rsqrt", Reads::Output, [](In dy, In y) { return dy * y * y * y * -0.5; }};
    case Reciprocal: return {"reciprocal", Reads::Output, [](In dy, In y) { return -dy * y * y; }};
    case Sin: return {"sin", Reads::Input, [](In dy, In x) { return dy * unary(Cos, x); }};
    case Cos: return {"cos", Reads::Input, [](In dy, In x) { return -dy * unary(Sin, x); }};
    case Tan: return {"tan", Reads::Output, [](In dy, In y) { return dy * (y * y + 1); }};
    case Asin:
      return {"asin", Reads::Input, [](In dy, In x) { return dy * unary(Rsqrt, 1 - x * x); }};
    case Atan: return {"atan", Reads::Input, [](In dy, In x) { return dy / (x * x + 1); }};
    case Sinh: return {"sinh", Reads::Input, [](In dy, In x) { return dy * unary(Cosh, x); }};
    case Cosh: return {"cosh", Reads::Input, [](In dy, In x) { return dy * unary(Sinh, x); }};
    case Asinh: return {"asinh", Reads::Output, [](In dy, In y) { return dy / unary(Cosh, y); }};
    case Atanh: return {"atanh", Reads::Input, [](In dy, In x) { return dy / (1 - x * x); }};
    case Tanh:
      return {"tanh", Reads::Output, [](In dy, In y) { return binary(BinaryOp::TanhGrad, dy, y); }};
    case Sigmoid: return {"sigmoid", Reads::Output, [](In dy, In y) { return dy * y * (1 - y); }};
    case Erf:
      return {"erf", Reads::Input,
              [](In dy, In x) { return dy * unary(Exp, -x * x) * (2 * std::numbers::inv_sqrtpi); }};
    case Gelu: return {"gelu", Reads::Input, [](In dy, In x) { return dy * unary(GeluSlope, x); }};
    case GeluSlope:
      return {"gelu's gradient", Reads::Input, [](In dy, In x) {
                const Array square = x * x;
                return dy * unary(Exp, square * -0.5) * (2 - square) * normal_peak;
              }};
  }
  __builtin_unreachable();
}

struct Unary {
  UnaryOp op;

  std::string_view name() const { return name_of(op); }
  PrimitiveKind kind() const {
    return PrimitiveKind::Elementwise |
           (op == Neg ? PrimitiveKind::Linear : PrimitiveKind::General);
  }
  Array run(const Array& x) const { return compute::unary(op, x); }
  Saved<1> save(const Array& x, const Array& y) const {
    const Reads reads = rule_of(op).reads;
    return {reads == Reads::Input ? x : reads == Reads::Output ? y : Array()};
  }
  Array vjp(const Array& dy, const Array& read) const {
    const Rule rule = rule_of(op);
    if (rule.reads == Reads::Nothing) return rule.vjp(dy, read);
    // A rule's intermediates may overflow a half, or cancel, where its result does not.
    return cast(rule.vjp(widen(dy), widen(read)), dy.dtype());
  }
};

}  // namespace

std::string_view name_of(UnaryOp op) { return rule_of(op).name; }

Array unary(UnaryOp op, const Array& x) { return apply(Unary{op}, x); }

}  // namespace sievegrad::detail::prim
