#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>

#include <cmath>

#include "reduced_dims.h"

namespace sievegrad {
namespace {

using namespace detail;

Tensor extreme(ReduceOp op, const Tensor& x, const Dims& dims, bool keepdim) {
  const ReducedDims reduction(x.shape(), dims, keepdim);
  reduction.check_not_empty(x);
  return reduction.of(op, x);
}

Tensor arg_extreme(ReduceOp op, const Tensor& x, std::optional<Int> dim, bool keepdim) {
  const ReducedDims reduction(x.shape(), dim ? Dims(*dim) : Dims(), keepdim);
  reduction.check_not_empty(x);
  if (x.is_masked()) return masked_arg_reduce(op, x, reduction.dims, reduction.result);
  if (x.is_sparse()) return sparse_arg_reduce(op, x, reduction.dims, reduction.result);
  const Array& values = values_of(x);
  if (reduction.dims.size() == 1) {
    return reduction.shaped(compute::arg_reduce(op, values, reduction.dims[0]));
  }
  return reduction.shaped(compute::arg_reduce(op, compute::reshape(values, x.numel()), 0));
}

}  // namespace

Tensor detail::safe_root(const Tensor& x, double p) {
  if (x.is_sparse()) return x.with_values(safe_root(x.flat_values(), p));
  const Tensor is_zero = x == 0;
  const Tensor positive = where(is_zero, 1, x);
  return where(is_zero, 0, p == 2 ? sqrt(positive) : pow(positive, 1 / p));
}

const Operation sum_op(sum, "sum(input, dim=None, keepdim=False)",
                       "The sum over dim, or over everything.", shapes::reduced, Domain::All);
Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  return sum_op.call(x, dims, keepdim,
                     [&] { return ReducedDims(x.shape(), dims, keepdim).of(ReduceOp::Sum, x); });
}

const Operation norm_op(norm, "norm(input, dim=None, keepdim=False)", "sqrt(sum(x^2)).",
                        shapes::reduced, tags::Kinks, Precision::Widened, in::Nowhere, Domain::All);
Tensor norm(const Tensor& x, const Dims& dims, bool keepdim) {
  return norm_op.call(x, dims, keepdim, [&] {
    check_floating(x);
    return safe_root(sum(square(x), dims, keepdim));
  });
}

const Operation vector_norm_op(vector_norm, "vector_norm(x, ord=2, dim=None, keepdim=False)",
                               "sum(|x|^ord)^(1/ord), for ord from 0 to infinity.", shapes::reduced,
                               Precision::Widened, in::Linalg);
Tensor vector_norm(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
  return vector_norm_op.call(x, ord, dims, keepdim, [&] {
    if (!(ord >= 0)) fail<ValueError>("the order is {}, but must be at least 0.", ord);
    if (ord == 2) return norm(x, dims, keepdim);
    check_floating(x);
    const Tensor sizes = abs(x);
    if (ord == INFINITY) return amax(sizes, dims, keepdim);
    if (ord == 1) return sum(sizes, dims, keepdim);
    if (ord == 0) return sum(where(isnan(sizes), isnan(sizes), sign(sizes)), dims, keepdim);
    return safe_root(sum(safe_root(sizes, 1 / ord), dims, keepdim), ord);
  });
}

const Operation prod_op(prod, "prod(input, dim=None, keepdim=False)",
                        "The product over dim, or over everything.", shapes::reduced, Domain::All);
Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  return prod_op.call(x, dims, keepdim, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    // The product of no factors is 1 everywhere, which only a strided result can hold.
    return reduction.of(ReduceOp::Prod, reduction.count == 0 && !x.is_masked() ? x.to_dense() : x);
  });
}

const Operation amax_op(amax, "amax(input, dim=None, keepdim=False)",
                        "The largest element. Ties share the gradient.", shapes::reduced,
                        tags::Kinks, Domain::All);
Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return amax_op.call(x, dims, keepdim, [&] { return extreme(ReduceOp::Max, x, dims, keepdim); });
}

const Operation amin_op(amin, "amin(input, dim=None, keepdim=False)",
                        "The smallest element. Ties share the gradient.", shapes::reduced,
                        tags::Kinks, Domain::All);
Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return amin_op.call(x, dims, keepdim, [&] { return extreme(ReduceOp::Min, x, dims, keepdim); });
}

const Operation logsumexp_op(logsumexp, "logsumexp(input, dim=None, keepdim=False)",
                             "ln(sum(e^x)), without overflow.", shapes::reduced, tags::Fills,
                             Precision::Widened, Domain::All);
Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  return logsumexp_op.call(x, dims, keepdim, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    if (!x.is_masked()) require_strided(x);
    check_floating(x);
    const Tensor top =
        reduction.count == 0 ? sum(x.detach(), dims, true) : amax(x.detach(), dims, true);
    const Tensor shift = where(isfinite(top), top, 0);
    const Tensor sums = sum(exp(x - shift), dims, keepdim);
    // Where every term is -infinity the sum is 0, and the logarithm's slope would give 0 / 0.
    const Tensor totals = sums.flat_values();
    const Tensor is_impossible = totals == 0;
    const Tensor logs = where(is_impossible, -HUGE_VAL, log(where(is_impossible, 1, totals)));
    return sums.with_values(logs + shift.flat_values());
  });
}

const Operation any_op(any, "any(input, dim=None, keepdim=False)",
                       "Whether some element is nonzero.", shapes::reduced);
Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  return any_op.call(x, dims, keepdim, [&] {
    return x.numel() == 0 && !x.is_masked() ? sum(x, dims, keepdim) != 0
                                            : amax(x != false, dims, keepdim);
  });
}

const Operation all_op(all, "all(input, dim=None, keepdim=False)",
                       "Whether every element is nonzero.", shapes::reduced);
Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  return all_op.call(x, dims, keepdim, [&] {
    return x.numel() == 0 && !x.is_masked() ? sum(x.to_dense(), dims, keepdim) == 0
                                            : amin(x != false, dims, keepdim);
  });
}

const Operation argmax_op(argmax, "argmax(input, dim=None, keepdim=False)",
                          "The first position of the largest element, stored or not.",
                          shapes::reduced);
Tensor argmax(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return argmax_op.call(x, dim, keepdim,
                        [&] { return arg_extreme(ReduceOp::Max, x, dim, keepdim); });
}

const Operation argmin_op(argmin, "argmin(input, dim=None, keepdim=False)",
                          "The first position of the smallest element, stored or not.",
                          shapes::reduced);
Tensor argmin(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return argmin_op.call(x, dim, keepdim,
                        [&] { return arg_extreme(ReduceOp::Min, x, dim, keepdim); });
}

}  // namespace sievegrad
