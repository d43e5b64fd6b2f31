#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include <cmath>

#include "promotion.h"

namespace sievegrad {
namespace {

using namespace detail;
using enum CompareOp;

enum class Order : bool { AsGiven, Swapped };
using enum Order;

/// A number that orders as `x` does among integers, and is an integer itself where it can be.
Operand beside_integers(const Operand& x) {
  const Scalar number = x.number();
  if (!x.is_number() || number.dtype() != float64) return x;
  if (fits(number, int64)) return number.to<Int>();
  return std::abs(number.to_double()) >= 0x1p63 ? std::copysign(HUGE_VAL, number.to_double())
                                                : number.to_double();
}

/// A dtype that does not change how `number` compares with the elements of `dtype`. A fraction
/// does round to a floating dtype, so that a float32 0.1 equals 0.1.
DType dtype_to_compare(Scalar number, DType dtype) {
  const bool is_whole = number.dtype() != float64;
  if (is_whole && holds_exactly(number.to<Int>(), dtype)) return dtype;
  if (!is_floating_point(dtype)) return is_whole ? int64 : float64;
  return !is_whole && keeps_magnitude(number, dtype) ? dtype : float64;
}

DType dtype_to_compare(const Operand& a, const Operand& b) {
  if (a.is_number() && b.is_number()) return promote_types(a.number().dtype(), b.number().dtype());
  if (a.is_number()) return dtype_to_compare(a.number(), b.tensor().dtype());
  if (b.is_number()) return dtype_to_compare(b.number(), a.tensor().dtype());
  const DType left = a.tensor().dtype();
  const DType right = b.tensor().dtype();
  return is_floating_point(left) && is_floating_point(right) ? result_type(a, b)
                                                             : comparison_type(left, right);
}

Tensor comparison(CompareOp op, const Operand& a, const Operand& b, Order order = AsGiven) {
  const auto holds_integers = [](const Operand& x) {
    return !x.is_number() && !is_floating_point(x.tensor().dtype());
  };
  const Operand left = holds_integers(b) ? beside_integers(a) : a;
  const Operand right = holds_integers(a) ? beside_integers(b) : b;
  const DType dtype = dtype_to_compare(left, right);
  if (is_masked(a) || is_masked(b)) {
    return map_present({promoted(left, dtype), promoted(right, dtype)},
                       [&](const Operands& x) { return comparison(op, x[0], x[1], order); });
  }
  const bool swapped = order == Swapped;
  const Pattern pattern =
      is_sparse(a) || is_sparse(b) ? result_pattern(op, a, b, swapped) : Pattern();
  ElementwiseOperand first(left, pattern, dtype);
  const ElementwiseOperand second(right, pattern, dtype);
  if (a.is_number() && b.is_number()) first.array = operand_values(left, {}, dtype, cpu);
  return wrap(swapped ? prim::compare(op, second, first) : prim::compare(op, first, second),
              pattern);
}

Tensor compared(const Operation<Tensor, const Operand&, const Operand&>& operation, CompareOp op,
                const Operand& a, const Operand& b, Order order = AsGiven) {
  return operation.call(a, b, [&] { return comparison(op, a, b, order); });
}

/// Both tensors' values at the positions where either stores one.
std::pair<Tensor, Tensor> aligned(const Tensor& a, const Tensor& b) {
  check_inputs(std::array<Input, 2>{a, b});
  if (a.is_sparse() || b.is_sparse()) check_same_shape(a, b);
  const Pattern pattern =
      a.is_sparse() && b.is_sparse() ? pattern_union(pattern_of(a), pattern_of(b)) : Pattern();
  return {wrap(values_on(pattern, zero_filled(a))), wrap(values_on(pattern, zero_filled(b)))};
}

bool have_same_masks(const Tensor& a, const Tensor& b) {
  if (a.is_masked() && b.is_masked()) return equal(flags_of(a), flags_of(b));
  const Tensor& x = a.is_masked() ? a : b;
  return !x.is_masked() || compute::count(mask_of(x)) == x.numel();
}

/// The distinct `order_keys` of the present elements, among which an unstored one is zero.
Array keys_of_elements(const Tensor& x, DType dtype) {
  Array keys = order_keys(compute::cast(raw_values(x), dtype));
  if (x.is_masked()) {
    keys = compute::gather(keys, compute::nonzero(compute::reshape(mask_of(x), keys.numel())));
  } else if (keys.numel() < x.numel()) {
    keys = appended(keys, 0);
  }
  return distinct(keys);
}

}  // namespace

const Operation eq_op(eq, "eq(input, other)", "input == other.", pairwise);
Tensor eq(const Operand& a, const Operand& b) { return compared(eq_op, Equal, a, b); }

const Operation ne_op(ne, "ne(input, other)", "input != other.", pairwise);
Tensor ne(const Operand& a, const Operand& b) { return compared(ne_op, NotEqual, a, b); }

const Operation lt_op(lt, "lt(input, other)", "input < other.", pairwise);
Tensor lt(const Operand& a, const Operand& b) { return compared(lt_op, Less, a, b); }

const Operation le_op(le, "le(input, other)", "input <= other.", pairwise);
Tensor le(const Operand& a, const Operand& b) { return compared(le_op, LessEqual, a, b); }

const Operation gt_op(gt, "gt(input, other)", "input > other.", pairwise);
Tensor gt(const Operand& a, const Operand& b) { return compared(gt_op, Less, a, b, Swapped); }

const Operation ge_op(ge, "ge(input, other)", "input >= other.", pairwise);
Tensor ge(const Operand& a, const Operand& b) { return compared(ge_op, LessEqual, a, b, Swapped); }

const Operation logical_not_op(logical_not, "logical_not(input)", "input == 0.", with_twin,
                               shapes::of_input);
Tensor logical_not(const Tensor& x) {
  return logical_not_op.call(x, [&] { return comparison(Equal, x, false); });
}

const Operation logical_and_op(logical_and, "logical_and(input, other)", "Where both are nonzero.",
                               pairwise);
Tensor logical_and(const Tensor& a, const Tensor& b) {
  return logical_and_op.call(a, b, [&] {
    return a.is_sparse() || b.is_sparse() ? (a != false) * (b != false)
                                          : minimum(a != false, b != false);
  });
}

const Operation logical_or_op(logical_or, "logical_or(input, other)", "Where either is nonzero.",
                              pairwise);
Tensor logical_or(const Tensor& a, const Tensor& b) {
  return logical_or_op.call(a, b, [&] { return maximum(a != false, b != false); });
}

const Operation logical_xor_op(logical_xor, "logical_xor(input, other)",
                               "Where just one is nonzero.", pairwise);
Tensor logical_xor(const Tensor& a, const Tensor& b) {
  return logical_xor_op.call(a, b, [&] { return (a != false) != (b != false); });
}

const Operation isnan_op(isnan, "isnan(input)", "input != input.", shapes::of_input);
Tensor isnan(const Tensor& x) {
  return isnan_op.call(x, [&] { return comparison(NotEqual, x, x); });
}

const Operation isinf_op(isinf, "isinf(input)", "|input| == infinity.", shapes::of_input);
Tensor isinf(const Tensor& x) {
  return isinf_op.call(x, [&] { return abs(x.to(float64)) == HUGE_VAL; });
}

const Operation isposinf_op(isposinf, "isposinf(input)", "input == infinity.", shapes::of_input);
Tensor isposinf(const Tensor& x) {
  return isposinf_op.call(x, [&] { return x == HUGE_VAL; });
}

const Operation isneginf_op(isneginf, "isneginf(input)", "input == -infinity.", shapes::of_input);
Tensor isneginf(const Tensor& x) {
  return isneginf_op.call(x, [&] { return x == -HUGE_VAL; });
}

const Operation isclose_op(isclose,
                           "isclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)",
                           "Where |input - other| <= atol + rtol * |other|.", shapes::broadcast,
                           tags::Fills);
Tensor isclose(const Tensor& a, const Tensor& b, const CloseOptions& options) {
  return isclose_op.call(a, b, options, [&] {
    check_setting("rtol", options.rtol, 0, HUGE_VAL);
    check_setting("atol", options.atol, 0, HUGE_VAL);
    const NoGradGuard no_grad;
    const DType dtype = is_floating_point(result_type(a, b)) ? result_type(a, b) : float64;
    const Tensor left = widened(a, dtype);
    const Tensor right = widened(b, dtype);
    const Tensor same = left == right;
    const Tensor error = abs(left - right);
    const Tensor near = error <= options.atol + options.rtol * abs(right);
    const Tensor close = logical_or(same, logical_and(near, isfinite(error)));
    return options.equal_nan ? logical_or(close, logical_and(isnan(left), isnan(right))) : close;
  });
}

const Operation isin_op(
    isin, "isin(elements, test_elements, *, assume_unique=False, invert=False)",
    "Whether each element equals some present one of test_elements, or with invert none.",
    [](ShapeQuery& query) {
      return query.traced.rank() == 0 ? Prediction() : shapes::on_pattern(query);
    },
    in::Top);
Tensor isin(const Operand& elements, const Operand& candidates, const IsInOptions& options) {
  return isin_op.call(elements, candidates, options, [&] {
    if (candidates.is_number())
      return options.invert ? elements != candidates : elements == candidates;
    const NoGradGuard no_grad;
    const Tensor& listed = candidates.tensor();
    const DType dtype = dtype_to_compare(elements, candidates);
    const Array keys = keys_of_elements(listed, dtype);
    const auto look_up = [&](const Array& values) {
      const Array x = compute::cast(values, dtype);
      const Array places = compute::reshape(find_keys(keys, order_keys(x)), x.shape());
      // NaN has a key, but equals nothing.
      const Array found =
          both(compute::compare(LessEqual, 0, places), compute::compare(Equal, x, x));
      return options.invert ? compute::compare(Equal, found, false) : found;
    };
    const auto look_up_number = [&](Scalar number) {
      return look_up(compute::full({}, number, dtype, listed.device()));
    };
    if (elements.is_number()) return wrap(look_up_number(elements.number()));
    const Tensor& x = elements.tensor();
    if (x.is_sparse() && !x.is_masked() && first_true(look_up_number(0)) >= 0) refuse_to_fill(x);
    return map_values(x, 0, look_up);
  });
}

const Operation nan_to_num_op(
    nan_to_num, "nan_to_num(input, nan=None, posinf=None, neginf=None)",
    "Numbers in place of NaN and the infinities: by default 0 and the ends of the dtype's range.",
    pointwise);
Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options) {
  return nan_to_num_op.call(x, options, [&] {
    if (!is_floating_point(x.dtype())) return x.clone();
    const double largest = largest_finite(x.dtype());
    for (const double number :
         {options.nan, options.posinf.value_or(0), options.neginf.value_or(0)})
      check_fits(number, x.dtype());
    const Array given = filled(x);
    const auto differs = [&](Scalar number) {
      return compute::compare(CompareOp::NotEqual, given, number);
    };
    Array result = selected(compute::compare(CompareOp::Equal, given, given), given, options.nan);
    result = selected(differs(HUGE_VAL), result, options.posinf.value_or(largest));
    return wrap_like(selected(differs(-HUGE_VAL), result, options.neginf.value_or(-largest)), x);
  });
}

const Operation isfinite_op(isfinite, "isfinite(input)", "|input| < infinity.", shapes::of_input);
Tensor isfinite(const Tensor& x) {
  return isfinite_op.call(x, [&] { return abs(x.detach()) < INFINITY; });
}

const Operation where_op(where, "where(condition, input, other)",
                         "input where the bool condition holds, else other.", shapes::broadcast,
                         in::Private);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return where_op.call(condition, a, b, [&] {
    check_bool(condition, "the condition");
    const DType dtype = result_type(a, b);
    check_fits(a.number(), dtype);
    check_fits(b.number(), dtype);
    if (condition.is_masked() || is_masked(a) || is_masked(b)) {
      return pick_present(condition, promoted(a, dtype), promoted(b, dtype), dtype);
    }
    const bool any_sparse = condition.is_sparse() || is_sparse(a) || is_sparse(b);
    const Pattern pattern = any_sparse ? selection_pattern(condition, a, b) : Pattern();
    return wrap(prim::where(values_on(pattern, condition), ElementwiseOperand(a, pattern, dtype),
                            ElementwiseOperand(b, pattern, dtype), dtype),
                pattern);
  });
}

bool equal(const Tensor& a, const Tensor& b) {
  refuse_in_trace("equal", Escape::Value);
  const ErrorScope scope("equal");
  check_has_values(a.device());
  const NoGradGuard no_grad;
  if (a.shape() != b.shape() || !have_same_masks(a, b)) return false;
  const auto [left, right] = aligned(a, b);
  return all(left == right).item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, const CloseOptions& options) {
  refuse_in_trace("allclose", Escape::Value);
  const ErrorScope scope("allclose");
  check_has_values(a.device());
  const NoGradGuard no_grad;
  const auto [left, right] = aligned(a.to(float64), b.to(float64));
  const Tensor close = isclose(left, right, options);
  return have_same_masks(a, b) && all(close).item<bool>();
}

}  // namespace sievegrad
