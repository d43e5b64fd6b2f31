// Reductions that depend on the count of their terms.

#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>

#include "reduced_dims.h"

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

const Operation count_op(count, "count(input, dim=None, keepdim=False)",
                         "How many entries are present. In a plain tensor, unstored ones are.",
                         shapes::reduced);
Tensor count(const Tensor& x, const Dims& dims, bool keepdim) {
  return count_op.call(x, dims, keepdim, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    if (x.is_masked()) return count_present(x, reduction.dims, reduction.result);
    return wrap(compute::full(reduction.result, reduction.count, int64, x.device()));
  });
}

const Operation mean_op(mean, "mean(input, dim=None, keepdim=False)", "sum / count.",
                        shapes::reduced, Domain::All);
Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  return mean_op.call(x, dims, keepdim, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    check_floating(x);
    return per_term(reduction.unrounded_sum(x), x, reduction, 0).to(x.dtype());
  });
}

const Operation var_op(var, "var(input, dim=None, *, correction=1, keepdim=False)",
                       "sum((x - mean)^2) / (count - correction).", shapes::reduced,
                       Precision::Widened, in::Nowhere, Domain::All);
Tensor var(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return var_op.call(x, dims, options, [&] {
    const ReducedDims reduction(x.shape(), dims, options.keepdim);
    check_floating(x);
    const Tensor squares = x.is_sparse() && !x.is_masked()
                               ? sparse_spread(x, reduction.dims, reduction.result)
                               : sum(square(x - mean(x, dims, true)), dims, options.keepdim);
    return per_term(squares, x, reduction, options.correction);
  });
}

const Operation stddev_op(stddev, "stddev(input, dim=None, *, correction=1, keepdim=False)",
                          "The root of var.", shapes::reduced, tags::Kinks, Precision::Widened,
                          in::Nowhere, Domain::All);
Tensor stddev(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return stddev_op.call(x, dims, options, [&] { return safe_root(var(x, dims, options)); });
}

const Operation median_op(median, "median(input, dim=None, keepdim=False)",
                          "The middle element, or the lower of two.", shapes::reduced, tags::Kinks,
                          in::Private, Domain::All);
Tensor median(const Tensor& x, const Dims& dims, bool keepdim) {
  return median_op.call(x, dims, keepdim, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    reduction.check_not_empty(x);
    return median_of(x, reduction.dims, reduction.result);
  });
}

const Operation argmedian_op(argmedian, "argmedian(input, dim=None, keepdim=False)",
                             "The position of the median.", shapes::reduced, in::Private);
Tensor argmedian(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return argmedian_op.call(x, dim, keepdim, [&] {
    const ReducedDims reduction(x.shape(), dim ? Dims(*dim) : Dims(), keepdim);
    reduction.check_not_empty(x);
    if (!x.is_masked()) require_strided(x);
    return median_position(x, reduction.dims, reduction.result);
  });
}

}  // namespace sievegrad
