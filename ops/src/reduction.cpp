#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>

#include <cmath>

#include "reduced_dims.h"

namespace sievegrad {
namespace {

using namespace detail;

Tensor extreme(std::string_view name, ReduceOp op, const Tensor& x, const Dims& dims,
               bool keepdim) {
  return enter(name, {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    reduction.check_not_empty(x);
    return reduction.of(op, x);
  });
}

Tensor arg_extreme(std::string_view name, ReduceOp op, const Tensor& x, std::optional<Int> dim,
                   bool keepdim) {
  return enter(name, {x}, [&] {
    const ReducedDims reduction(x.shape(), dim ? Dims(*dim) : Dims(), keepdim);
    reduction.check_not_empty(x);
    if (x.is_masked()) return masked_arg_reduce(op, x, reduction.dims, reduction.result);
    if (x.is_sparse()) return sparse_arg_reduce(op, x, reduction.dims, reduction.result);
    const Array& values = values_of(x);
    if (reduction.dims.size() == 1) {
      return reduction.shaped(compute::arg_reduce(op, values, reduction.dims[0]));
    }
    return reduction.shaped(compute::arg_reduce(op, compute::reshape(values, x.numel()), 0));
  });
}

}  // namespace

Tensor detail::safe_root(const Tensor& x, double p) {
  if (x.is_sparse()) return x.with_values(safe_root(x.flat_values(), p));
  const Tensor is_zero = x == 0;
  const Tensor positive = where(is_zero, 1, x);
  return where(is_zero, 0, p == 2 ? sqrt(positive) : pow(positive, 1 / p));
}

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("sum", sum, x, dims, keepdim);
  return enter("sum", {x}, [&] {
    return ReducedDims(x.shape(), dims, keepdim).of(ReduceOp::Sum, summable(x));
  });
}

Tensor norm(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("norm", norm, x, dims, keepdim);
  return enter("norm", {x},
               [&] { return safe_root(sum(square(widened(x)), dims, keepdim)).to(x.dtype()); });
}

Tensor vector_norm(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("vector_norm", vector_norm, x, ord, dims, keepdim);
  return enter("vector_norm", {x}, [&] {
    if (!(ord >= 0)) fail<ValueError>("the order is {}, but must be at least 0.", ord);
    if (ord == 2) return norm(x, dims, keepdim);
    const Tensor sizes = abs(widened(x));
    if (ord == INFINITY) return amax(sizes, dims, keepdim).to(x.dtype());
    if (ord == 1) return sum(sizes, dims, keepdim).to(x.dtype());
    if (ord == 0)
      return sum(where(isnan(sizes), isnan(sizes), sign(sizes)), dims, keepdim).to(x.dtype());
    return safe_root(sum(safe_root(sizes, 1 / ord), dims, keepdim), ord).to(x.dtype());
  });
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("prod", prod, x, dims, keepdim);
  return enter("prod", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    // The product of no factors is 1 everywhere, which only a strided result can hold.
    return reduction.of(ReduceOp::Prod,
                        summable(reduction.count == 0 && !x.is_masked() ? x.to_dense() : x));
  });
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("amax", amax, x, dims, keepdim);
  return extreme("amax", ReduceOp::Max, x, dims, keepdim);
}

Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("amin", amin, x, dims, keepdim);
  return extreme("amin", ReduceOp::Min, x, dims, keepdim);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("logsumexp", logsumexp, x, dims, keepdim);
  return enter("logsumexp", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    if (!x.is_masked()) strided_values(x);
    const Tensor wide = widened(x);
    const Tensor top =
        reduction.count == 0 ? sum(wide.detach(), dims, true) : amax(wide.detach(), dims, true);
    const Tensor shift = where(isfinite(top), top, 0);
    const Tensor sums = sum(exp(wide - shift), dims, keepdim);
    // Where every term is -infinity the sum is 0, and the logarithm's slope would give 0 / 0.
    const Tensor totals = sums.flat_values();
    const Tensor is_impossible = totals == 0;
    const Tensor logs = where(is_impossible, -HUGE_VAL, log(where(is_impossible, 1, totals)));
    return sums.with_values(logs + shift.flat_values()).to(x.dtype());
  });
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("any", any, x, dims, keepdim);
  return enter("any", {x}, [&] {
    return x.numel() == 0 && !x.is_masked() ? sum(x, dims, keepdim) != 0
                                            : amax(x != false, dims, keepdim);
  });
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("all", all, x, dims, keepdim);
  return enter("all", {x}, [&] {
    return x.numel() == 0 && !x.is_masked() ? sum(x.to_dense(), dims, keepdim) == 0
                                            : amin(x != false, dims, keepdim);
  });
}

Tensor argmax(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  SIEVEGRAD_TRACE("argmax", argmax, x, dim, keepdim);
  return arg_extreme("argmax", ReduceOp::Max, x, dim, keepdim);
}

Tensor argmin(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  SIEVEGRAD_TRACE("argmin", argmin, x, dim, keepdim);
  return arg_extreme("argmin", ReduceOp::Min, x, dim, keepdim);
}

}  // namespace sievegrad
