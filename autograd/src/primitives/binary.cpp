// Elementwise primitives of several operands. A number among them is an attribute, and its place
// among the inputs holds an undefined array.

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

#include <cmath>

namespace sievegrad::detail::prim {
namespace {

using enum BinaryOp;

/// The share of dy that goes to `a`, where the larger operand is picked and ties split it.
Array share_of_larger(const Array& dy, ArrayOrNumber a, ArrayOrNumber b) {
  return where(compare(CompareOp::Less, a, b), 0,
               where(compare(CompareOp::Equal, a, b), dy * 0.5, dy));
}

/// `base` with 1 where it is zero and `condition` holds: there a term is 0 times an infinity.
Array safe_base(const Array& base, const Array& condition) {
  return where(compute::binary(Minimum, compare(CompareOp::Equal, base, 0), condition), 1, base);
}

/// dy b a^(b - 1), with halves left in float32.
Array gradient_of_base(const Array& dy, const Array& a, ArrayOrNumber b) {
  const DType wide = accumulation_dtype(dy.dtype());
  if (!b.is_number()) {
    const Array base = safe_base(a, compare(CompareOp::Equal, b, 0));
    return binary(Mul, dy, b, wide) * binary(Pow, base, binary(Sub, b, 1, wide));
  }
  const double exponent = compute::rounded_to(b.number(), wide).to_double();
  if (exponent == 0) return compute::constant_like(dy, 0);
  return binary(Mul, dy, b, wide) * binary(Pow, a, exponent - 1, wide);
}

/// dy a^b log(a), with halves left in float32.
Array gradient_of_exponent(const Array& dy, ArrayOrNumber a, const Array& b) {
  const DType wide = accumulation_dtype(dy.dtype());
  const Array scaled = dy * binary(Pow, a, b, wide);
  const double base = a.number().to_double();
  if (a.is_number() && base != 0) return scaled * std::log(base);
  const Array is_finite = compare(CompareOp::LessEqual, 0, b);
  return scaled * (a.is_number() ? where(is_finite, 0, -HUGE_VAL, wide)
                                 : unary(UnaryOp::Log, widen(safe_base(a.array(), is_finite))));
}

/// hypot(a, b), but 1 at the origin, so that the gradients which divide by it are 0 there.
Array safe_radius(ArrayOrNumber a, ArrayOrNumber b, DType wide) {
  const Array radius = binary(Hypot, a, b, wide);
  return where(compare(CompareOp::Equal, radius, 0), 1, radius);
}

/// The slope of atan2 in `a`, which is that in `b` with the operands swapped and the sign changed.
Array slope_of_angle(ArrayOrNumber a, ArrayOrNumber b, DType wide) {
  const Array radius = safe_radius(a, b, wide);
  return b / radius / radius;
}

/// dy log(b), and 0 where `a` is zero and b has no finite logarithm.
Array gradient_of_factor(const Array& dy, const Array& a, ArrayOrNumber b, DType wide) {
  const Array is_zero = compare(CompareOp::Equal, a, 0);
  const Array is_flat =
      b.is_number() ? compute::binary(Minimum, is_zero, b.number().to_double() <= 0)
                    : compute::binary(Minimum, is_zero, compare(CompareOp::LessEqual, b, 0));
  return binary(XLogY, where(is_flat, 0, dy), b, wide);
}

struct Binary {
  BinaryOp op;
  DType dtype;
  /// Each operand's dtype, which its gradient has too. A number has none.
  std::array<std::optional<DType>, 2> operand_dtypes;
  Scalar number{};

  std::string_view name() const { return name_of(op); }
  PrimitiveKind kind() const {
    using enum PrimitiveKind;
    if (op == Mul) return Elementwise | Bilinear;
    const auto& [a, b] = operand_dtypes;
    // A sum with a number is not linear, but a quotient by one is.
    const bool is_linear = a && (b ? op == Add || op == Sub : op == Div);
    return Elementwise | (is_linear ? Linear : General);
  }
  Array run(const Array& a, const Array& b) const {
    return compute::binary(op, {a, number}, {b, number}, dtype);
  }

  Saved<2> save(const Array& a, const Array& b, const Array& /*y*/) const {
    switch (op) {
      case Add:
      case Sub:
      case FloorDivide:
      case TruncDivide: return {};
      case Mul: return {saved_for(b, a), saved_for(a, b)};
      case Div: return {saved_for(b, a), b};
      case Fmod:
      case Remainder: return {saved_for(b, a), saved_for(b, b)};
      default: return {a, b};
    }
  }

  Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b) const {
    Grads grads(2);
    if (const auto own = operand_dtypes[0]; own && needs[0]) {
      grads[0] = cast(to_first(dy, a, {b, number}, *own), *own);
    }
    if (const auto own = operand_dtypes[1]; own && needs[1]) {
      grads[1] = cast(to_second(dy, {a, number}, b, *own), *own);
    }
    return grads;
  }

  Array to_first(const Array& dy, const Array& a, ArrayOrNumber b, DType own) const {
    const DType wide = accumulation_dtype(own);
    switch (op) {
      case Mul:
      case Div: return binary(op, dy, b, own);
      case Pow: return gradient_of_base(dy, a, b);
      case Maximum: return share_of_larger(dy, a, b);
      case Minimum: return share_of_larger(dy, b, a);
      case FloorDivide:
      case TruncDivide: return compute::constant_like(dy, 0);
      case Atan2: return dy * slope_of_angle(a, b, wide);
      case Hypot: return dy * (a / safe_radius(a, b, wide));
      case LogAddExp: return dy * unary(UnaryOp::Sigmoid, binary(Sub, a, b, wide));
      case XLogY: return gradient_of_factor(dy, a, b, wide);
      default: return dy;
    }
  }

  Array to_second(const Array& dy, ArrayOrNumber a, const Array& b, DType own) const {
    const DType wide = accumulation_dtype(own);
    switch (op) {
      case Add: return dy;
      case Sub: return -dy;
      case Mul: return binary(Mul, dy, a, own);
      // The quotients may overflow a half where the gradient does not.
      case Div: return binary(Mul, -dy, binary(Div, a, b, wide) / b, own);
      case Pow: return gradient_of_exponent(dy, a, b);
      case Maximum: return share_of_larger(dy, b, a);
      case Minimum: return share_of_larger(dy, a, b);
      case Remainder: return binary(Mul, -dy, compute::binary(FloorDivide, a, b, wide), own);
      case Fmod: return binary(Mul, -dy, compute::binary(TruncDivide, a, b, wide), own);
      case Atan2: return -dy * slope_of_angle(b, a, wide);
      case Hypot: return dy * (b / safe_radius(a, b, wide));
      case LogAddExp: return dy * unary(UnaryOp::Sigmoid, binary(Sub, b, a, wide));
      case XLogY: return dy * binary(Div, a, b, wide);
      default: return compute::constant_like(dy, 0);
    }
  }
};

struct Where {
  std::optional<DType> dtype;
  Scalar if_true;  ///< Both are zero unless the operand is a number.
  Scalar if_false;

  static std::string_view name() { return "where"; }
  PrimitiveKind kind() const {
    const bool is_linear = if_true.to_double() == 0 && if_false.to_double() == 0;
    return PrimitiveKind::Elementwise |
           (is_linear ? PrimitiveKind::Linear : PrimitiveKind::General);
  }
  Array run(const Array& condition, const Array& a, const Array& b) const {
    return compute::where(condition, {a, if_true}, {b, if_false}, dtype);
  }
  static Saved<1> save(const Array& condition, const auto&...) { return {condition}; }
  static Grads vjp(const Array& dy, const Needs& needs, const Array& condition) {
    Grads grads(3);
    if (needs[1]) grads[1] = where(condition, dy, 0);
    if (needs[2]) grads[2] = where(condition, 0, dy);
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
    case TruncDivide: return "trunc_divide";
    case Fmod: return "fmod";
    case BitwiseAnd: return "bitwise_and";
    case BitwiseOr: return "bitwise_or";
    case BitwiseXor: return "bitwise_xor";
    case ShiftLeft: return "bitwise_left_shift";
    case ShiftRight: return "bitwise_right_shift";
    case Atan2: return "atan2";
    case Hypot: return "hypot";
    case LogAddExp: return "logaddexp";
    case XLogY: return "xlogy";
  }
  __builtin_unreachable();
}

Array binary(BinaryOp op, ArrayOrNumber a, ArrayOrNumber b, std::optional<DType> dtype) {
  if (a.is_number()) {
    const DType own = b.array().dtype();
    return apply(Binary{op, dtype.value_or(own), {std::nullopt, own}, a.number()}, Array(),
                 b.array());
  }
  const Array& left = a.array();
  if (b.is_number()) {
    const DType own = left.dtype();
    return apply(Binary{op, dtype.value_or(own), {own, std::nullopt}, b.number()}, left, Array());
  }
  const Array& right = b.array();
  const DType result = dtype.value_or(promote_types(left.dtype(), right.dtype()));
  if (left.shape() == right.shape()) {
    return apply(Binary{op, result, {left.dtype(), right.dtype()}}, left, right);
  }
  const Shape shape = broadcast_shapes(left.shape(), right.shape());
  // The gradient of a repeated half is a sum, whose terms a float32 result leaves unrounded.
  const auto repeated = [&](const Array& x) {
    return x.shape() == shape ? x : expand(is_half(result) ? x : widen(x), shape);
  };
  return binary(op, repeated(left), repeated(right), result);
}

Array compare(CompareOp op, ArrayOrNumber a, ArrayOrNumber b) {
  if (a.is_number() || b.is_number()) return compute::compare(op, a, b);
  const Shape shape = broadcast_shapes(a.array().shape(), b.array().shape());
  return compute::compare(op, a.array().broadcast(shape), b.array().broadcast(shape));
}

Array where(const Array& condition, ArrayOrNumber a, ArrayOrNumber b, std::optional<DType> dtype) {
  Shape shape = condition.shape();
  for (const ArrayOrNumber& x : {a, b}) {
    if (!x.is_number()) shape = broadcast_shapes(shape, x.array().shape());
  }
  const auto input = [&](ArrayOrNumber x) {
    if (x.is_number()) return Array();
    return expand(dtype ? cast(x.array(), *dtype) : x.array(), shape);
  };
  return apply(Where{dtype, a.number(), b.number()}, expand(condition, shape), input(a), input(b));
}

}  // namespace sievegrad::detail::prim

namespace sievegrad::detail {

Array operator-(const Array& x) { return prim::unary(UnaryOp::Neg, x); }
Array operator+(ArrayOrNumber a, ArrayOrNumber b) { return prim::binary(BinaryOp::Add, a, b); }
Array operator-(ArrayOrNumber a, ArrayOrNumber b) { return prim::binary(BinaryOp::Sub, a, b); }
Array operator*(ArrayOrNumber a, ArrayOrNumber b) { return prim::binary(BinaryOp::Mul, a, b); }
Array operator/(ArrayOrNumber a, ArrayOrNumber b) { return prim::binary(BinaryOp::Div, a, b); }

}  // namespace sievegrad::detail
