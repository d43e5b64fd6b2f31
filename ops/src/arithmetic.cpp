#include "arithmetic.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;
using enum BinaryOp;

namespace {

void check_integer_operands(BinaryOp op, const Array& right) {
  if (op == Sub && right.dtype() == boolean) {
    fail<DTypeError>("cannot subtract bools. Use ne, or convert them with to().");
  }
  if ((op == FloorDivide || op == Remainder) &&
      compute::count(compute::compare(CompareOp::Equal, right, 0)) > 0) {
    fail<ValueError>("the {} divisor holds a zero. Convert to a floating dtype to get NaN.",
                     right.dtype());
  }
}

}  // namespace

Tensor detail::arithmetic(BinaryOp op, const Operand& a, const Operand& b) {
  SIEVEGRAD_TRACE(
      prim::name_of(op), [=](const auto&... given) { return arithmetic(op, given...); }, a, b);
  return enter(prim::name_of(op), {a, b}, [&] {
    DType dtype = result_type(a, b);
    if (is_masked(a) || is_masked(b)) {
      return map_present({promoted(a, dtype), promoted(b, dtype)},
                         [&](const Operands& x) { return arithmetic(op, x[0], x[1]); });
    }
    if (op == Mul && is_sparse(a) && is_sparse(b) &&
        !same_cells(pattern_of(a.tensor()).form(), pattern_of(b.tensor()).form())) {
      return multiply_entries(a.tensor(), b.tensor(), dtype);
    }
    const Pattern pattern = is_sparse(a) || is_sparse(b) ? result_pattern(op, a, b) : Pattern();
    if (op == Div && !is_floating_point(dtype)) dtype = float32;
    // A number keeps more digits, and more range, than a half could give it.
    const DType working =
        a.is_number() || b.is_number() ? compute::accumulation_dtype(dtype) : dtype;
    const Device device = device_of(a, b);
    const Array left = operand_values(a, pattern, working, device);
    const Array right = operand_values(b, pattern, working, device);
    if (!is_floating_point(dtype)) {
      check_integer_operands(op, right);
      // Sums and products wrap to the same result however the number does; the others would not.
      if (op != Add && op != Sub && op != Mul) check_fits((a.is_number() ? a : b).number(), dtype);
    }
    return wrap(prim::cast(prim::binary(op, left, right), dtype), pattern);
  });
}

Tensor add(const Operand& a, const Operand& b) { return arithmetic(Add, a, b); }
Tensor sub(const Operand& a, const Operand& b) { return arithmetic(Sub, a, b); }
Tensor mul(const Operand& a, const Operand& b) { return arithmetic(Mul, a, b); }
Tensor div(const Operand& a, const Operand& b) { return arithmetic(Div, a, b); }
Tensor floor_divide(const Operand& a, const Operand& b) { return arithmetic(FloorDivide, a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return arithmetic(Remainder, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return arithmetic(Maximum, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return arithmetic(Minimum, a, b); }

Tensor pow(const Operand& base, const Operand& exponent) {
  SIEVEGRAD_TRACE("pow", pow, base, exponent);
  return enter("pow", {base, exponent}, [&] {
    const bool is_square = !base.is_number() && is_floating_point(base.tensor().dtype()) &&
                           exponent.is_number() && exponent.number().to_double() == 2;
    return is_square ? base * base : arithmetic(Pow, base, exponent);
  });
}

}  // namespace sievegrad
