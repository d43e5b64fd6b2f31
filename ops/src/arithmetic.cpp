#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/scalar_math.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/ops/detail/default_dtype.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/sparse/detail/derivation.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;
using enum BinaryOp;

namespace {

void check_integer_operands(BinaryOp op, ArrayOrNumber right, DType dtype) {
  const auto any_against_zero = [&](CompareOp test) {
    if (right.is_number()) return math::compare(test, right.number().to_double(), 0.0);
    return compute::count(compute::compare(test, right, 0)) > 0;
  };
  if (op == Sub && dtype == boolean) {
    fail<DTypeError>("cannot subtract bools. Use ne, or convert them with to().");
  }
  if (divides(op) && any_against_zero(CompareOp::Equal)) {
    fail<ValueError>("the {} divisor holds a zero. Convert to a floating dtype to get NaN.", dtype);
  }
  if (op == Pow && any_against_zero(CompareOp::Less)) {
    fail<ValueError>(
        "a negative power is a fraction, which {} cannot hold. Convert the base to a "
        "floating dtype.",
        dtype);
  }
}

/// The dtype to compute in, for a result in `dtype`. It may be wider, to suit a number.
DType working_dtype(BinaryOp op, const Operand& a, const Operand& b, DType dtype) {
  if (!a.is_number() && !b.is_number()) return dtype;
  const Scalar number = (a.is_number() ? a : b).number();
  if (is_floating_point(dtype)) {
    const DType wide = accumulation_dtype(dtype);
    return keeps_magnitude(number, wide) ? wide : float64;
  }
  // Adding -1 is subtracting 1, which suits an unsigned dtype.
  const bool is_step_down = dtype == uint8 && (op == Add || op == Sub) && number.to_double() < 0 &&
                            fits(-number.to_double(), dtype);
  return is_step_down ? int32 : dtype;
}

/// `arithmetic`, which also tells a gradient's record how a sparse weight was scaled.
Tensor followed_arithmetic(BinaryOp op, const Operand& a, const Operand& b) {
  const bool swapped = op == Mul && is_sparse(b);
  const Operand& weight = swapped ? b : a;
  const Operand& other = swapped ? a : b;
  if ((op != Mul && op != Div) || !is_sparse(weight) || !is_followed(weight.tensor()) ||
      is_sparse(other) || is_masked(other)) {
    return arithmetic(op, a, b);
  }
  const Tensor& x = weight.tensor();
  const DType dtype = accumulation_dtype(x.dtype());
  const Array given = other.is_number() ? compute::full({}, other.number(), dtype, x.device())
                                        : compute::cast(values_of(other.tensor()).alias(), dtype);
  const std::optional scaling = scaling_by(op == Div ? 1 / given : given, x.shape());
  if (!scaling) return arithmetic(op, a, b);
  return derived(x, *scaling, [&](const Tensor& marked) { return arithmetic(op, marked, other); });
}

}  // namespace

Tensor detail::call_binary(const Operation<Tensor, const Operand&, const Operand&>& operation,
                           BinaryOp op, const Operand& a, const Operand& b) {
  return operation.call(a, b, [&] { return followed_arithmetic(op, a, b); });
}

Tensor detail::arithmetic(BinaryOp op, const Operand& a, const Operand& b) {
  DType dtype = result_type(a, b);
  if (works_on_bits(op) && (is_floating_point(dtype) || (dtype == boolean && op >= ShiftLeft))) {
    fail<DTypeError>(
        "works on the bits of integers, not {}. Compare it first, or convert it with to().", dtype);
  }
  if (is_masked(a) || is_masked(b)) {
    return map_present({promoted(a, dtype), promoted(b, dtype)},
                       [&](const Operands& x) { return arithmetic(op, x[0], x[1]); });
  }
  if (op == BitwiseAnd && dtype == boolean && is_sparse(a) && is_sparse(b)) op = Mul;
  if (op == Mul && is_sparse(a) && is_sparse(b) &&
      !same_cells(pattern_of(a.tensor()).form(), pattern_of(b.tensor()).form())) {
    return multiply_entries(a.tensor(), b.tensor(), dtype);
  }
  const auto is_ready = [&](const Operand& x) {
    return !x.is_number() && !x.tensor().is_sparse() && x.tensor().dtype() == dtype;
  };
  // The commonest call needs no conversion, and a small one would notice the search for any.
  if (is_floating_point(dtype) && is_ready(a) && is_ready(b)) {
    return wrap(prim::binary(op, values_of(a.tensor()), values_of(b.tensor()), dtype));
  }
  const Pattern pattern = is_sparse(a) || is_sparse(b) ? result_pattern(op, a, b) : Pattern();
  if (needs_floating(op)) dtype = floating_result(dtype);
  const DType working = working_dtype(op, a, b, dtype);
  ElementwiseOperand left(a, pattern, working);
  const ElementwiseOperand right(b, pattern, working);
  if (a.is_number() && b.is_number()) left.array = operand_values(a, {}, working, cpu);
  if (!is_floating_point(dtype)) check_integer_operands(op, right, working);
  // The kernel itself rounds float32 to a half.
  const DType written = working == accumulation_dtype(dtype) ? dtype : working;
  return wrap(prim::cast(prim::binary(op, left, right, written), dtype), pattern);
}

Operand detail::scaled_term(const Operand& b, Scalar alpha, DType dtype) {
  if (is_floating_point(dtype)) {
    if (b.is_number()) return b.number().to_double() * alpha.to_double();
    const DType wide = promote_types(b.tensor().dtype(), accumulation_dtype(dtype));
    return (wide == b.tensor().dtype() ? b.tensor() : b.tensor().to(wide)) * alpha;
  }
  if (!fits(alpha, dtype)) {
    fail<ValueError>("alpha is {}, which a sum in {} cannot take. Convert the operands with to().",
                     alpha.to_double(), dtype);
  }
  const Int factor = alpha.to<Int>();
  if (!b.is_number()) return promoted(b, dtype).tensor() * factor;
  Int product = 0;
  if (__builtin_mul_overflow(b.number().to<Int>(), factor, &product)) {
    fail<ValueError>("{} times the alpha {} is outside the range of int64.", b.number().to<Int>(),
                     factor);
  }
  return product;
}

const Operation add_op(add, "add(input, other)",
                       "input + other. Two sparse tensors give the union of their patterns.",
                       shapes::broadcast, Domain::All);
Tensor add(const Operand& a, const Operand& b) { return call_binary(add_op, Add, a, b); }

const Operation sub_op(sub, "sub(input, other)",
                       "input - other. Two sparse tensors give the union of their patterns.",
                       shapes::broadcast, Domain::All);
Tensor sub(const Operand& a, const Operand& b) { return call_binary(sub_op, Sub, a, b); }

const Operation mul_op(mul, "mul(input, other)",
                       "input * other, stored where every sparse operand is.", shapes::scaled,
                       Domain::All);
Tensor mul(const Operand& a, const Operand& b) { return call_binary(mul_op, Mul, a, b); }

const Operation div_op(div, "div(input, other)", "input / other, on the pattern of a sparse input.",
                       shapes::scaled);
Tensor div(const Operand& a, const Operand& b) { return call_binary(div_op, Div, a, b); }

const Operation floor_divide_op(floor_divide, "floor_divide(input, other)", "floor(input / other).",
                                pairwise);
Tensor floor_divide(const Operand& a, const Operand& b) {
  return call_binary(floor_divide_op, FloorDivide, a, b);
}

const Operation remainder_op(remainder, "remainder(input, other)",
                             "input - other * floor(input / other).", pairwise);
Tensor remainder(const Operand& a, const Operand& b) {
  return call_binary(remainder_op, Remainder, a, b);
}

constexpr const char* trunc_divide_doc = R"doc(Divides, and rounds the quotient towards zero.

This is PyTorch's `div` with `rounding_mode="trunc"`.

Args:
    input: The dividend, a tensor or a number.
    other: The divisor, a tensor or a number. The two broadcast.

Returns:
    trunc(input / other). Integers give integers.

Raises:
    ValueError: An integer is divided by zero.

Example:
    >>> sg.trunc_divide(sg.tensor([7, -7]), 2).tolist()
    [3, -3])doc";
const Operation trunc_divide_op(trunc_divide, "trunc_divide(input, other)", trunc_divide_doc,
                                pairwise);
Tensor trunc_divide(const Operand& a, const Operand& b) {
  return call_binary(trunc_divide_op, TruncDivide, a, b);
}

const Operation fmod_op(fmod, "fmod(input, other)", "input - other * trunc(input / other).",
                        pairwise);
Tensor fmod(const Operand& a, const Operand& b) { return call_binary(fmod_op, Fmod, a, b); }

const Operation maximum_op(maximum, "maximum(input, other)",
                           "The larger one. Ties share the gradient.", shapes::broadcast,
                           tags::Kinks, Domain::All);
Tensor maximum(const Operand& a, const Operand& b) {
  return call_binary(maximum_op, Maximum, a, b);
}

const Operation minimum_op(minimum, "minimum(input, other)",
                           "The smaller one. Ties share the gradient.", shapes::broadcast,
                           tags::Kinks, Domain::All);
Tensor minimum(const Operand& a, const Operand& b) {
  return call_binary(minimum_op, Minimum, a, b);
}

const Operation pow_op(pow, "pow(input, exponent)", "input^exponent.", with_twin, shapes::scaled);
Tensor pow(const Operand& base, const Operand& exponent) {
  return pow_op.call(base, exponent, [&] {
    const bool is_square = !base.is_number() && is_floating_point(base.tensor().dtype()) &&
                           exponent.is_number() && exponent.number().to_double() == 2;
    return is_square ? base * base : arithmetic(Pow, base, exponent);
  });
}

}  // namespace sievegrad
