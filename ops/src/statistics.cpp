// Reductions that depend on the count of their terms.

#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>

#include "reduced_dims.h"
#include "traced_options.h"

namespace sievegrad {
namespace {

using namespace detail;

/// sums / (count - correction), for sums over the terms of `x`.
Tensor per_term(const Tensor& sums, const Tensor& x, const ReducedDims& reduction,
                double correction) {
  if (!x.is_masked()) {
    const double divisor = static_cast<double>(reduction.count) - correction;
    return divisor > 0 ? sums / divisor : sums.to_dense() / 0.0;  // NaN, at unstored entries too.
  }
  const Tensor counts = count_present(x, reduction.dims, reduction.result);
  const Array divisors = compute::cast(values_of(counts), sums.dtype()) - correction;
  return sums / wrap(divisors, pattern_of(sums), compute::compare(CompareOp::Less, 0, divisors));
}

}  // namespace

Tensor count(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("count", count, x, dims, keepdim);
  return enter("count", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    if (x.is_masked()) return count_present(x, reduction.dims, reduction.result);
    return wrap(compute::full(reduction.result, reduction.count, int64, x.device()));
  });
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("mean", mean, x, dims, keepdim);
  return enter("mean", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    return per_term(sum(widened(x), dims, keepdim), x, reduction, 0).to(x.dtype());
  });
}

Tensor var(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  SIEVEGRAD_TRACE("var", var, x, dims, options);
  return enter("var", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, options.keepdim);
    const Tensor wide = widened(x);
    const Tensor squares = x.is_sparse() && !x.is_masked()
                               ? sparse_spread(wide, reduction.dims, reduction.result)
                               : sum(square(wide - mean(wide, dims, true)), dims, options.keepdim);
    return per_term(squares, x, reduction, options.correction).to(x.dtype());
  });
}

Tensor stddev(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  SIEVEGRAD_TRACE("stddev", stddev, x, dims, options);
  return enter("stddev", {x},
               [&] { return safe_root(var(widened(x), dims, options)).to(x.dtype()); });
}

Tensor median(const Tensor& x, const Dims& dims, bool keepdim) {
  SIEVEGRAD_TRACE("median", median, x, dims, keepdim);
  return enter("median", {x}, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    reduction.check_not_empty(x);
    return median_of(x, reduction.dims, reduction.result);
  });
}

Tensor argmedian(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  SIEVEGRAD_TRACE("argmedian", argmedian, x, dim, keepdim);
  return enter("argmedian", {x}, [&] {
    const ReducedDims reduction(x.shape(), dim ? Dims(*dim) : Dims(), keepdim);
    reduction.check_not_empty(x);
    if (!x.is_masked()) strided_values(x);
    return median_position(x, reduction.dims, reduction.result);
  });
}

}  // namespace sievegrad
