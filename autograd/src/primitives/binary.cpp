#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::prim {
namespace {

using enum BinaryOp;

/// The share of dy that goes to `a`, where the larger operand is picked and ties split it.
Array share_of_larger(const Array& dy, const Array& a, const Array& b) {
  return where(compare(CompareOp::Less, a, b), number(0, dy),
               where(compare(CompareOp::Equal, a, b), dy * 0.5, dy));
}

/// `base` with 1 where it is zero and `condition` holds: there a term is 0 times an infinity.
Array safe_base(const Array& base, const Array& condition) {
  const Array is_zero = compare(CompareOp::Equal, base, number(0, base));
  return where(compute::binary(Minimum, is_zero, condition), number(1, base), base);
}

struct Binary {
  BinaryOp op;

  std::string_view name() const { return name_of(op); }
  PrimitiveKind kind() const {
    if (op == Add || op == Sub) return PrimitiveKind::Elementwise | PrimitiveKind::Linear;
    if (op == Mul) return PrimitiveKind::Elementwise | PrimitiveKind::Bilinear;
    return PrimitiveKind::Elementwise;
  }
  Array run(const Array& a, const Array& b) const { return compute::binary(op, a, b); }

  Saved<2> save(const Array& a, const Array& b, const Array& /*y*/) const {
    switch (op) {
      case Add:
      case Sub:
      case FloorDivide: return {};
      case Mul: return {saved_for(b, a), saved_for(a, b)};
      case Div: return {saved_for(b, a), b};
      case Remainder: return {saved_for(b, a), saved_for(b, b)};
      case ReluGrad: return {Array(), b};
      default: return {a, b};
    }
  }

  Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b) const {
    // The intermediates of these rules may overflow a half where the result does not.
    const bool widens = op == Div || op == Pow;
    const auto operand = [&](const Array& x) { return widens && x.defined() ? widen(x) : x; };
    const Array seed = operand(dy);
    const Array wide_a = operand(a);
    const Array wide_b = operand(b);
    Grads grads(2);
    if (needs[0]) grads[0] = cast(to_first(seed, wide_a, wide_b), dy.dtype());
    if (needs[1]) grads[1] = cast(to_second(seed, wide_a, wide_b), dy.dtype());
    return grads;
  }

  Array to_first(const Array& dy, const Array& a, const Array& b) const {
    switch (op) {
      case Mul: return dy * b;
      case Div: return dy / b;
      case Pow:
        return dy * b *
               binary(Pow, safe_base(a, compare(CompareOp::Equal, b, number(0, b))), b - 1);
      case Maximum: return share_of_larger(dy, a, b);
      case Minimum: return share_of_larger(dy, b, a);
      case FloorDivide: return compute::constant_like(dy, 0);
      case ReluGrad:
      case TanhGrad: return binary(op, dy, b);
      default: return dy;
    }
  }

  Array to_second(const Array& dy, const Array& a, const Array& b) const {
    switch (op) {
      case Add: return dy;
      case Sub: return -dy;
      case Mul: return dy * a;
      case Div: return -dy * (a / b / b);
      case Pow:
        return dy * binary(Pow, a, b) *
               unary(UnaryOp::Log, safe_base(a, compare(CompareOp::LessEqual, number(0, b), b)));
      case Maximum: return share_of_larger(dy, b, a);
      case Minimum: return share_of_larger(dy, a, b);
      case TanhGrad: return dy * a * b * -2;
      case Remainder: return -dy * compute::binary(FloorDivide, a, b);
      default: return compute::constant_like(dy, 0);
    }
  }
};

struct Where {
  static std::string_view name() { return "where"; }
  static constexpr PrimitiveKind kind() {
    return PrimitiveKind::Linear | PrimitiveKind::Elementwise;
  }
  static Array run(const Array& condition, const Array& a, const Array& b) {
    return compute::where(condition, a, b);
  }
  static Saved<1> save(const Array& condition, const auto&...) { return {condition}; }
  static Grads vjp(const Array& dy, const Needs& needs, const Array& condition) {
    Grads grads(3);
    if (needs[1]) grads[1] = where(condition, dy, number(0, dy));
    if (needs[2]) grads[2] = where(condition, number(0, dy), dy);
    return grads;
  }
};

}  // namespace

std::string_view name_of(BinaryOp op) {
  switch (op) {
    case Add: return "add";
    case Sub: return "sub";
    case Mul: return "mul";
    case Div: return "div";
    case Pow: return "pow";
    case Maximum: return "maximum";
    case Minimum: return "minimum";
    case FloorDivide: return "floor_divide";
    case Remainder: return "remainder";
    case ReluGrad: return "relu's gradient";
    case TanhGrad: return "tanh's gradient";
  }
  __builtin_unreachable();
}

Array binary(BinaryOp op, const Array& a, const Array& b) {
  if (a.shape() == b.shape()) return apply(Binary{op}, a, b);
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  return apply(Binary{op}, expand(a, shape), expand(b, shape));
}

Array compare(CompareOp op, const Array& a, const Array& b) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  return compute::compare(op, a.broadcast(shape), b.broadcast(shape));
}

Array where(const Array& condition, const Array& a, const Array& b) {
  const Shape shape = broadcast_shapes(condition.shape(), broadcast_shapes(a.shape(), b.shape()));
  return apply(Where{}, expand(condition, shape), expand(a, shape), expand(b, shape));
}

Array number(Scalar value, const Array& like) {
  return compute::full({}, value, like.dtype(), like.device());
}

}  // namespace sievegrad::detail::prim

namespace sievegrad::detail {

using compute::constant_like;

Array operator-(const Array& x) { return prim::unary(UnaryOp::Neg, x); }
Array operator+(const Array& a, const Array& b) { return prim::binary(BinaryOp::Add, a, b); }
Array operator-(const Array& a, const Array& b) { return prim::binary(BinaryOp::Sub, a, b); }
Array operator*(const Array& a, const Array& b) { return prim::binary(BinaryOp::Mul, a, b); }
Array operator/(const Array& a, const Array& b) { return prim::binary(BinaryOp::Div, a, b); }
Array operator+(const Array& a, Scalar b) { return a + constant_like(a, b); }
Array operator-(const Array& a, Scalar b) { return a - constant_like(a, b); }
Array operator-(Scalar a, const Array& b) { return constant_like(b, a) - b; }
Array operator*(const Array& a, Scalar b) { return a * constant_like(a, b); }
Array operator/(const Array& a, Scalar b) { return a / constant_like(a, b); }

}  // namespace sievegrad::detail
