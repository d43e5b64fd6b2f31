#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/lines.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/default_dtype.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/scans.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include <cmath>
#include <numbers>

namespace sievegrad {

using namespace detail;

namespace {

/// log(exp(a) + exp(b)). Where the larger is not finite it is the result, with a gradient of 0.
Array log_of_summed_exps(const Array& a, const Array& b) {
  const Array top = prim::binary(BinaryOp::Maximum, a.alias(), b.alias());
  const Array is_finite =
      compute::compare(CompareOp::Less, compute::unary(UnaryOp::Abs, top), HUGE_VAL);
  const auto scaled_exp = [&](const Array& x) {
    return prim::unary(UnaryOp::Exp, selected(is_finite, x - top));
  };
  return top + prim::unary(UnaryOp::Log, scaled_exp(a) + scaled_exp(b));
}

/// Running sums of int64 or bool `terms`, which lie on the pattern of `x`.
Array running_totals(const Array& terms, const Tensor& x, Int dim) {
  return values_of(running_sums(wrap(compute::cast(terms, int64), pattern_of(x)), dim));
}

Array is_finite_nonzero(const Array& x) {
  const Array sizes = compute::unary(UnaryOp::Abs, x);
  return both(compute::compare(CompareOp::Less, 0, sizes),
              compute::compare(CompareOp::Less, sizes, HUGE_VAL));
}

/// Two finite powers of two whose product is 2^exponents, which may itself be out of range.
std::array<Array, 2> powers_of_two(const Array& exponents) {
  const auto power = [](const Array& whole) {
    const Array bounded =
        compute::binary(BinaryOp::Minimum, compute::binary(BinaryOp::Maximum, whole, -1000), 1000);
    return compute::binary(BinaryOp::Pow, 2, compute::cast(bounded, float64));
  };
  const Array half = compute::binary(BinaryOp::FloorDivide, exponents, 2);
  return {power(half), power(exponents - half)};
}

/// a * b, whose gradient in one factor is 0 wherever the other is 0, even if dy has overflowed.
struct ZeroSafeProduct {
  /// Set within gradients, where `a` is dy. The result is then 0 wherever `b` is.
  bool is_gradient = false;

  static std::string_view name() { return "cumprod"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Elementwise; }
  Array run(const Array& a, const Array& b) const {
    const Array product = compute::binary(BinaryOp::Mul, a, b);
    return is_gradient ? compute::where(compute::compare(CompareOp::Equal, b, 0), 0, product)
                       : product;
  }
  static Saved<2> save(const Array& a, const Array& b, const Array& /*product*/) { return {a, b}; }
  static Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b) {
    Grads grads(2);
    if (needs[0]) grads[0] = apply(ZeroSafeProduct{true}, dy, b);
    if (needs[1]) grads[1] = apply(ZeroSafeProduct{true}, dy, a);
    return grads;
  }
};

/// The multiplication for a scan of `x`. The gradient of a zero is the product of the factors
/// around it, which may overflow though no result does. That must not reach the other factors.
Fold multiplication_for(const Tensor& x) {
  const Array& factors = raw_values(x);
  const bool may_meet_zeros = is_differentiated(factors) && has_values(factors) &&
                              (compute::properties(x.device()).is_asynchronous ||
                               first_true(compute::compare(CompareOp::Equal, factors, 0)) >= 0);
  if (!may_meet_zeros) return std::multiplies();
  return [](const Array& a, const Array& b) { return apply(ZeroSafeProduct{}, a, b); };
}

/// A product that has underflowed may have derivatives that are in range. This gives zeros that
/// carry them, negated, from a plain scan. It reaches as far as no stretch of that can overflow.
Array derivatives_after_underflow(const Tensor& x, Int dim, const Array& has_left_range) {
  constexpr Int most_growth = 900;  // In powers of two.
  const Array factors = filled(x, 1);
  const Array logs = compute::unary(UnaryOp::Log, compute::unary(UnaryOp::Abs, factors));
  // Sixty-fourths of a power of two are rounded up. NaN counts as too large.
  const Array growth =
      compute::where(compute::compare(CompareOp::Less, logs, HUGE_VAL),
                     compute::unary(UnaryOp::Ceil, compute::binary(BinaryOp::Maximum, logs, 0) *
                                                       (64 * std::numbers::log2e)),
                     64 * most_growth);
  const Array is_safe =
      compute::compare(CompareOp::Less, running_totals(growth, x, dim), 64 * most_growth);
  const Array plain = raw_values(
      running_fold(wrap_like(selected(is_safe, factors, 1), x), dim, 1, std::multiplies()));
  return selected(both(is_safe, has_left_range), plain.alias() - plain);
}

/// Running products of float64 factors, at any size. Each factor gives up a power of two, chosen to
/// keep every running product near 1, and the results get those powers back.
Tensor rescaled_products(const Tensor& x, Int dim) {
  // The logarithms are summed in fixed point, which is exact.
  constexpr Int unit = Int{1} << 24;
  const auto whole = [](const Array& logs) {
    return compute::binary(BinaryOp::FloorDivide, logs + unit / 2, unit);
  };
  const Array factors = filled(x, 1);
  const Array sizes =
      selected(is_finite_nonzero(factors), compute::unary(UnaryOp::Abs, factors), 1);
  const Array logs =
      compute::cast(compute::unary(UnaryOp::Log, sizes) * (unit * std::numbers::log2e), int64);
  const Array totals = running_totals(logs, x, dim);
  const Array exponents = whole(totals);
  const auto [down, further_down] = powers_of_two(whole(totals - logs) - exponents);
  const Array near_one = raw_values(
      running_fold(wrap_like(factors * down * further_down, x), dim, 1, multiplication_for(x)));
  const auto [up, further_up] = powers_of_two(exponents);

  // As when factors are taken one by one, a product that has become 0 or infinite stays so.
  const Array products = near_one.alias() * up * further_up;
  const Array is_out_of_range = compute::compare(CompareOp::NotEqual, is_finite_nonzero(near_one),
                                                 is_finite_nonzero(products));
  const Array misses = running_totals(is_out_of_range, x, dim);
  const Array is_first_overflow =
      both(both(is_out_of_range, compute::compare(CompareOp::Equal, misses, 1)),
           compute::compare(CompareOp::Less, 0, exponents));
  const Array has_overflowed =
      compute::compare(CompareOp::Less, 0, running_totals(is_first_overflow, x, dim));
  const Array last_scale =
      compute::where(has_overflowed, HUGE_VAL,
                     selected(compute::compare(CompareOp::Equal, misses, 0), further_up));
  const Array results = near_one * up * last_scale;
  if (!is_differentiated(factors)) return wrap_like(results, x);
  const Array has_left_range = compute::compare(CompareOp::Less, 0, misses);
  return wrap_like(results - derivatives_after_underflow(x, dim, has_left_range), x);
}

/// Whether each of the running `products` of `x` lies between 2^-500 and 2^500, or is the zero that
/// a factor makes it. Then the product of every stretch before such a factor was in range.
bool are_moderate(const Array& products, const Tensor& x, Int dim) {
  const Array sizes = compute::unary(UnaryOp::Abs, products);
  const Array is_inside = both(compute::compare(CompareOp::Less, 0x1p-500, sizes),
                               compute::compare(CompareOp::Less, sizes, 0x1p500));
  const Array is_outside = compute::compare(CompareOp::Equal, is_inside, false);
  if (first_true(is_outside) < 0) return true;
  const Array zeros = running_totals(compute::compare(CompareOp::Equal, filled(x, 1), 0), x, dim);
  const Array is_zeroed = both(compute::compare(CompareOp::Less, 0, zeros),
                               compute::compare(CompareOp::Equal, sizes, 0));
  return first_true(compute::compare(CompareOp::NotEqual, is_outside, is_zeroed)) < 0;
}

/// Of float64 or int64 factors. The scan multiplies stretches of a line, whose products may leave
/// the range though no result does.
Tensor running_products(const Tensor& x, Int dim) {
  const bool is_exact = !is_floating_point(x.dtype());
  // Looking at the products would stall an asynchronous device.
  if (is_exact || x.device().is_meta() || !compute::properties(x.device()).is_asynchronous) {
    Tensor products = running_fold(x, dim, 1, multiplication_for(x));
    if (is_exact || are_moderate(raw_values(products), x, dim)) return products;
  }
  return rescaled_products(x, dim);
}

/// The running products of a plain sparse tensor, which are zero from a line's first gap on.
Tensor products_up_to_gaps(const Tensor& x, Int dim) {
  const Shape shape = values_of(x).shape();
  const Array ones = compute::full(shape, 1, int64, x.device());
  const Array at = compute::reshape(coordinates(pattern_of(x)).along[dim], shape);
  const Array is_unbroken = compute::compare(CompareOp::Less, at, running_totals(ones, x, dim));
  return zero_filled(running_products(wrap(values_of(x), pattern_of(x), is_unbroken), dim));
}

SortResult running_extremes_along(ReduceOp op, const Tensor& x, Int dim) {
  if (x.dim() == 0) {
    const auto [values, indices] = running_extremes_along(op, reshape(x, 1), dim);
    return {reshape(values, {}), reshape(indices, {})};
  }
  if (x.is_sparse() && !x.is_masked()) refuse_to_fill(x);
  const auto [values, indices] = running_extremes(op, x, wrap_dim(dim, x.dim()));
  return {values, indices};
}

/// All but the last position along `dim`, and all but the first.
std::pair<Tensor, Tensor> neighbours_along(const Tensor& x, Int dim) {
  return {slice(x, dim, {.stop = -1}), slice(x, dim, {.start = 1})};
}

Prediction differences_shape(ShapeQuery& query) { return query.resized(std::nullopt); }

Prediction integral_shape(ShapeQuery& query) {
  const bool is_one_grid = query.operands.size() == 1 || query.operand(1).rank() == 1;
  return is_one_grid ? shapes::reduced(query) : Prediction();
}

}  // namespace

const Operation cumprod_op(cumprod, "cumprod(input, dim, *, dtype=None)",
                           "Running products along dim. Absent entries stay absent.",
                           shapes::on_pattern, in::Top, in::Method, in::InPlaceMethod, Domain::All);
Tensor cumprod(const Tensor& x, std::int64_t dim, std::optional<DType> dtype) {
  return cumprod_op.call(x, dim, dtype, [&] {
    if (x.dim() == 0) return reshape(cumprod(reshape(x, 1), dim, dtype), {});
    const Int along = wrap_dim(dim, x.dim());
    const DType given = dtype.value_or(is_floating_point(x.dtype()) ? x.dtype() : int64);
    // As in PyTorch, a product that leaves float32's range may come back into it.
    const Tensor factors = x.to(given).to(is_floating_point(given) ? float64 : int64);
    return (x.is_sparse() && !x.is_masked() ? products_up_to_gaps(factors, along)
                                            : running_products(factors, along))
        .to(given);
  });
}

const Operation cummax_op(cummax, "cummax(input, dim)",
                          "(values, indices) of the largest elements so far along dim.",
                          shapes::of_input, tags::Fills, in::Private);
SortResult cummax(const Tensor& x, std::int64_t dim) {
  return cummax_op.call(x, dim, [&] { return running_extremes_along(ReduceOp::Max, x, dim); });
}

const Operation cummin_op(cummin, "cummin(input, dim)",
                          "(values, indices) of the smallest elements so far along dim.",
                          shapes::of_input, tags::Fills, in::Private);
SortResult cummin(const Tensor& x, std::int64_t dim) {
  return cummin_op.call(x, dim, [&] { return running_extremes_along(ReduceOp::Min, x, dim); });
}

const Operation logcumsumexp_op(logcumsumexp, "logcumsumexp(input, dim)",
                                "ln(cumsum(e^x)), without overflow.", shapes::of_input, tags::Fills,
                                Precision::Widened, Domain::All);
Tensor logcumsumexp(const Tensor& x, std::int64_t dim) {
  return logcumsumexp_op.call(x, dim, [&] {
    if (x.dim() == 0) return reshape(logcumsumexp(reshape(x, 1), dim), {});
    check_floating(x);
    if (x.is_sparse() && !x.is_masked()) refuse_to_fill(x);
    return running_fold(x, wrap_dim(dim, x.dim()), -HUGE_VAL, log_of_summed_exps);
  });
}

const Operation diff_op(diff, "diff(input, n=1, dim=-1, prepend=None, append=None)",
                        "input[i + 1] - input[i] along dim, n times over.", differences_shape);
Tensor diff(const Tensor& x, const DiffOptions& options) {
  return diff_op.call(x, options, [&] {
    const Int along = wrap_dim(options.dim, x.dim());
    if (options.n < 0) fail<ValueError>("n is {}, but must be at least 0.", options.n);
    if (options.n == 0) return x.clone();
    std::vector<Tensor> parts{options.prepend, x, options.append};
    std::erase_if(parts, std::not_fn(&Tensor::defined));
    Tensor result = parts.size() == 1 ? x : cat(parts, along);
    if (x.is_sparse() != result.is_sparse()) result = result.to_dense();
    for (Int rest = std::min(options.n, result.size(along) + 1); rest > 0; --rest) {
      const auto [before, after] = neighbours_along(result, along);
      result = result.dtype() == boolean ? after != before : after - before;
    }
    return result;
  });
}

const Operation trapezoid_op(trapezoid, "trapezoid(y, x=None, *, dx=None, dim=-1)",
                             "The integral of samples at x, or dx apart, by the trapezoidal rule.",
                             integral_shape, in::Top);
Tensor trapezoid(const Tensor& y, const TrapezoidOptions& options) {
  return trapezoid_op.call(y, options, [&] {
    const Tensor& x = options.x;
    const Int along = wrap_dim(options.dim, y.dim());
    if (x.defined() && options.dx) fail<ValueError>("takes either x or dx.");
    const DType common = x.defined() ? promote_types(y.dtype(), x.dtype()) : y.dtype();
    const DType dtype = floating_result(common);
    const DType wide = accumulation_dtype(dtype);
    const auto [left, right] = neighbours_along(y.to(wide), along);
    if (!x.defined()) return (sum(left + right, along) * (options.dx.value_or(1) / 2)).to(dtype);
    if (x.dim() == 1 && x.size(0) != y.size(along)) {
      fail<ShapeError>("x has {} points, but there are {} samples.", x.size(0), y.size(along));
    }
    const Shape shape =
        x.dim() == 1 ? joined(x.shape(), padded({}, y.dim() - along - 1)) : x.shape();
    // Integers, such as times, are subtracted before they are rounded.
    const Tensor points = reshape(x.to(is_floating_point(x.dtype()) ? wide : int64),
                                  padded(shape, std::max(y.dim(), x.dim())));
    return (sum((left + right) * diff(points, {.dim = along}), along) / 2).to(dtype);
  });
}

}  // namespace sievegrad
