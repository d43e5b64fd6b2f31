#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/reductions.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/sparse/detail/reductions.h>

#include <cmath>

namespace sievegrad {
namespace {

using namespace detail;

/// The dimensions of one reduction, checked and ascending, and the shapes that follow.
struct ReducedDims {
  ReducedDims(const Shape& shape, const Dims& given, bool keepdim) {
    Dims wrapped;
    for (const Int dim : given) wrapped.push_back(wrap_dim(dim, std::max<Int>(shape.size(), 1)));
    for (Int d = 0; d < shape.size(); ++d) {
      const auto mentions = std::count(wrapped.begin(), wrapped.end(), d);
      if (mentions > 1) fail<ValueError>("{} names dimension {} twice.", given, d);
      const bool reduced = mentions == 1 || given.empty();
      if (reduced) {
        dims.push_back(d);
        count *= shape[d];
      }
      if (keepdim || !reduced) result.push_back(reduced ? 1 : shape[d]);
    }
  }

  Tensor shaped(const Array& values) const { return wrap(prim::reshape(values, result)); }

  Tensor of(ReduceOp op, const Tensor& x) const {
    if (!x.is_masked() && !x.is_sparse()) return shaped(prim::reduce(op, values_of(x), dims));
    const bool accumulates = op == ReduceOp::Sum || op == ReduceOp::Prod;
    const Tensor terms = accumulates && !is_floating_point(x.dtype()) ? x.to(int64) : x;
    return (x.is_masked() ? masked_reduce : sparse_reduce)(op, terms, dims, result);
  }

  /// The sum of a floating tensor, which for halves stays in float32.
  Tensor unrounded_sum(const Tensor& x) const {
    const DType dtype = accumulation_dtype(x.dtype());
    if (x.is_masked() || x.is_sparse()) return of(ReduceOp::Sum, x.to(dtype));
    return shaped(prim::sum(values_of(x), dims, dtype));
  }

  Dims dims;
  Shape result;
  Int count = 1;  ///< Terms in each result.
};

/// For a reduction that picks one of its terms, and so needs some.
ReducedDims choosing(const Tensor& x, const Dims& dims, bool keepdim) {
  const ReducedDims reduction(x.shape(), dims, keepdim);
  // A masked result can be absent instead, and a placeholder of 0 may stand for any size.
  if (reduction.count == 0 && !x.is_masked() && !uses_placeholders())
    fail<ShapeError>("dimensions {} hold no element to choose.", reduction.dims);
  return reduction;
}

Tensor arg_extreme(ReduceOp op, const Tensor& x, std::optional<Int> dim, bool keepdim) {
  const ReducedDims reduction = choosing(x, dim ? Dims(*dim) : Dims(), keepdim);
  if (x.is_masked()) return masked_arg_reduce(op, x, reduction.dims, reduction.result);
  if (x.is_sparse()) return sparse_arg_reduce(op, x, reduction.dims, reduction.result);
  const Array& values = values_of(x);
  if (reduction.dims.size() == 1) {
    return reduction.shaped(compute::arg_reduce(op, values, reduction.dims[0]));
  }
  return reduction.shaped(compute::arg_reduce(op, compute::reshape(values, x.numel()), 0));
}

/// x^(1/p), with gradient 0 at 0.
Tensor safe_root(const Tensor& x, double p = 2) {
  if (x.is_sparse()) return x.with_values(safe_root(x.flat_values(), p));
  const Tensor is_zero = x == 0;
  const Tensor positive = where(is_zero, 1, x);
  return where(is_zero, 0, p == 2 ? sqrt(positive) : pow(positive, 1 / p));
}

/// sums / (count - correction), for sums over the terms of `x`.
Tensor per_term(const Tensor& sums, const Tensor& x, const ReducedDims& reduction,
                double correction) {
  if (!x.is_masked()) {
    const double divisor = static_cast<double>(reduction.count) - correction;
    return divisor > 0 ? sums / divisor : sums.to_dense() / 0.0;  // NaN, at unstored entries too.
  }
  const Tensor counts = count_present(x, reduction.dims, reduction.result);
  const Shape shape = values_of(counts).shape();
  const Array divisors =
      compute::cast(without_repeats(values_of(counts)), sums.dtype()) - correction;
  return sums / wrap(divisors.broadcast(shape), pattern_of(sums),
                     compute::compare(CompareOp::Less, 0, divisors).broadcast(shape));
}

}  // namespace

const Operation sum_op(sum, "sum(input, dim=None, keepdim=False)",
                       "The sum over dim, or over everything.", shapes::reduced, tags::TakesDType,
                       Domain::All);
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
                               Precision::Widened, tags::TakesDType, in::Linalg);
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
                        "The product over dim, or over everything.", shapes::reduced,
                        tags::TakesDType, Domain::All);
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
  return amax_op.call(x, dims, keepdim,
                      [&] { return choosing(x, dims, keepdim).of(ReduceOp::Max, x); });
}

const Operation amin_op(amin, "amin(input, dim=None, keepdim=False)",
                        "The smallest element. Ties share the gradient.", shapes::reduced,
                        tags::Kinks, Domain::All);
Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return amin_op.call(x, dims, keepdim,
                      [&] { return choosing(x, dims, keepdim).of(ReduceOp::Min, x); });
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

constexpr const char* count_doc = R"doc(Counts the present entries.

Args:
    input: Any tensor. In one without a mask every entry is present, even an unstored one.
        For the number of stored entries, use `nnz`.
    dim: The dimension or dimensions to count along. The default is all of them.
    keepdim: Keeps those dimensions, with size 1.

Returns:
    A plain int64 tensor.

Example:
    >>> data = sg.tensor([[1, 0], [3, 4]])
    >>> sg.masked.masked_tensor(data, data != 0).count(1).tolist()
    [1, 2])doc";
const Operation count_op(count, "count(input, dim=None, keepdim=False)", count_doc,
                         shapes::reduced);
Tensor count(const Tensor& x, const Dims& dims, bool keepdim) {
  return count_op.call(x, dims, keepdim, [&] {
    const ReducedDims reduction(x.shape(), dims, keepdim);
    if (x.is_masked()) return count_present(x, reduction.dims, reduction.result).contiguous();
    return wrap(compute::full(reduction.result, reduction.count, int64, x.device()));
  });
}

const Operation mean_op(mean, "mean(input, dim=None, keepdim=False)", "sum / count.",
                        shapes::reduced, tags::TakesDType, Domain::All);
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
    const ReducedDims reduction = choosing(x, dims, keepdim);
    return median_of(x, reduction.dims, reduction.result);
  });
}

const Operation argmedian_op(argmedian, "argmedian(input, dim=None, keepdim=False)",
                             "The position of the median.", shapes::reduced, in::Private);
Tensor argmedian(const Tensor& x, std::optional<std::int64_t> dim, bool keepdim) {
  return argmedian_op.call(x, dim, keepdim, [&] {
    const ReducedDims reduction = choosing(x, dim ? Dims(*dim) : Dims(), keepdim);
    if (!x.is_masked()) require_strided(x);
    return median_position(x, reduction.dims, reduction.result);
  });
}

}  // namespace sievegrad
