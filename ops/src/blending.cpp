// Elementwise operations that choose among several operands, or mix them.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/default_dtype.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include <cmath>

#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

using Bound = std::optional<Operand>;

/// `y` with `bound` wherever it lies beyond it, which is below for a lower bound.
Array held_to(const Array& y, Scalar bound, bool is_lower) {
  const bool lies_below = bound.to_double() < 0;
  // An integer that is beyond the whole dtype on the bound's own side limits nothing.
  if (!is_floating_point(y.dtype()) && !fits(bound, y.dtype()) && lies_below == is_lower) {
    return prim::clone(y);
  }
  check_fits(bound, y.dtype());
  const Scalar limit = compute::rounded_to(bound, y.dtype());
  if (std::isnan(bound.to_double())) return y + limit;
  const Array is_beyond = is_lower ? prim::compare(CompareOp::Less, y, limit)
                                   : prim::compare(CompareOp::Less, limit, y);
  return prim::where(is_beyond, limit, y);
}

Tensor held_to_numbers(const Tensor& x, const Bound& low, const Bound& high) {
  const Scalar least = low ? low->number() : false;
  const Scalar most = high ? high->number() : false;
  const bool keeps_zero = least.to_double() <= 0 && most.to_double() >= 0;
  if (x.is_sparse() && !x.is_masked() && !keeps_zero) refuse_to_fill(x);
  const DType dtype = promote_types(result_type(x, least), result_type(x, most));
  return map_values(x, 0, [&](const Array& values) {
    Array y = prim::cast(values, dtype);
    if (low) y = held_to(y, least, true);
    return high ? held_to(y, most, false) : y;
  });
}

/// `where(condition, other, x)`, but in the layout of `x` if both are sparse.
Tensor replaced_where(const Tensor& condition, const Tensor& other, const Tensor& x) {
  const bool merges = x.is_sparse() && other.is_sparse() && !condition.is_masked();
  return where(condition, merges ? zeros_like(x) + other : other, x);
}

/// `chosen`, but the other operand where just one of them is NaN.
Tensor without_lone_nans(const Tensor& chosen, const Tensor& a, const Tensor& b) {
  const Tensor a_is_nan = isnan(a);
  const Tensor b_is_nan = isnan(b);
  return replaced_where(gt(b_is_nan, a_is_nan), a,
                        replaced_where(gt(a_is_nan, b_is_nan), b, chosen));
}

Tensor held_to_one(const Tensor& x, const Bound& bound, bool is_lower) {
  if (!bound) return x;
  if (bound->is_number())
    return is_lower ? held_to_numbers(x, bound, {}) : held_to_numbers(x, {}, bound);
  const Tensor& limit = bound->tensor();
  return replaced_where(logical_or(is_lower ? x < limit : x > limit, isnan(limit)), limit, x);
}

/// input + value * (a op b), rounded once.
Tensor plus_scaled(const Tensor& input, BinaryOp op, const Tensor& a, const Tensor& b,
                   Scalar value) {
  // Among three operands too, one without dimensions counts only if it is of a higher kind.
  DType dtype = boolean;
  for (const bool has_dimensions : {true, false}) {
    DType group = boolean;
    for (const Tensor& x : {input, a, b}) {
      if ((x.dim() > 0) == has_dimensions) group = promote_types(group, x.dtype());
    }
    if (!can_cast(group, dtype)) dtype = group;
  }
  if (op == BinaryOp::Div) dtype = floating_result(dtype);
  const Tensor term = arithmetic(op, widened(a, dtype), widened(b, dtype));
  return add(widened(input, dtype), value.to_double() == 1 ? term : scaled_term(term, value, dtype))
      .to(dtype);
}

}  // namespace

const Operation clamp_op(clamp, "clamp(input, min=None, max=None)",
                         "min(max(x, min), max), with gradient 1 between the bounds inclusive.",
                         with_twin, shapes::scaled);
Tensor clamp(const Tensor& x, const Bound& low, const Bound& high) {
  return clamp_op.call(x, low, high, [&] {
    if (!low && !high) fail<ValueError>("needs a lower bound, an upper bound or both.");
    if ((!low || low->is_number()) && (!high || high->is_number()))
      return held_to_numbers(x, low, high);
    return held_to_one(held_to_one(x, low, true), high, false);
  });
}

const Operation fmax_op(fmax, "fmax(input, other)", "The larger one, where any number beats NaN.",
                        shapes::broadcast, tags::Kinks, Domain::All);
Tensor fmax(const Tensor& a, const Tensor& b) {
  return fmax_op.call(a, b, [&] { return without_lone_nans(maximum(a, b), a, b); });
}

const Operation fmin_op(fmin, "fmin(input, other)", "The smaller one, where any number beats NaN.",
                        shapes::broadcast, tags::Kinks, Domain::All);
Tensor fmin(const Tensor& a, const Tensor& b) {
  return fmin_op.call(a, b, [&] { return without_lone_nans(minimum(a, b), a, b); });
}

const Operation masked_fill_op(
    masked_fill, "masked_fill(input, mask, value)",
    "where(mask, value, input), in the dtype of input. Absent entries stay absent.", pairwise);
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  return masked_fill_op.call(x, mask, value, [&] {
    check_bool(mask, "the mask");
    const DType dtype = x.dtype();
    // A condition passes its mask on to the result.
    const Tensor condition = x.is_masked() ? logical_or(mask, x < x) : mask;
    if (value.is_number()) {
      check_fits(value.number(), dtype);
      return where(condition, compute::rounded_to(value.number(), dtype), x);
    }
    if (value.tensor().dim() > 0) {
      fail<ShapeError>("value has shape {}. Use where.", value.tensor().shape());
    }
    check_fits(filled(value.tensor().detach()), dtype);
    return where(condition, value.tensor().to(dtype), x);
  });
}

const Operation lerp_op(lerp, "lerp(input, end, weight)", "input + weight * (end - input).",
                        pairwise, Domain::All);
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  return lerp_op.call(start, end, weight, [&] {
    check_floating(start);
    check_same_dtype(start, end);
    const DType dtype = result_type(start.dim() > 0 ? start : end, weight);
    const Tensor from = widened(start, dtype);
    const Tensor to = widened(end, dtype);
    const Tensor span = to - from;
    // Stepping from the nearer end makes the result exact at both.
    if (weight.is_number()) {
      const double w = weight.number().to_double();
      return (std::abs(w) < 0.5 ? from + w * span : to - (1 - w) * span).to(dtype);
    }
    const Tensor w = widened(weight.tensor(), dtype);
    if (w.is_sparse() && !w.is_masked()) return (from + span * w).to(dtype);
    return where(abs(w.detach()) < 0.5, from + span * w, to - span * (1 - w)).to(dtype);
  });
}

const Operation addcmul_op(addcmul, "addcmul(input, tensor1, tensor2, *, value=1)",
                           "input + value * tensor1 * tensor2.", shapes::broadcast, Domain::All);
Tensor addcmul(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value) {
  return addcmul_op.call(input, a, b, value,
                         [&] { return plus_scaled(input, BinaryOp::Mul, a, b, value); });
}

const Operation addcdiv_op(addcdiv, "addcdiv(input, tensor1, tensor2, *, value=1)",
                           "input + value * tensor1 / tensor2.", shapes::broadcast);
Tensor addcdiv(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value) {
  return addcdiv_op.call(input, a, b, value,
                         [&] { return plus_scaled(input, BinaryOp::Div, a, b, value); });
}

}  // namespace sievegrad
