#pragma once

// Statistics in any layout, unless stated. As in reduction.h, unstored entries count as zeros, and
// absent ones do not count.

#include <sievegrad/ops/sorting.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// `sum` and `mean` of what is not NaN, after a conversion to `dtype`.
Tensor nansum(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
              std::optional<DType> dtype = {});
Tensor nanmean(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
               std::optional<DType> dtype = {});

/// The variance or the standard deviation, with the mean.
inline std::pair<Tensor, Tensor> var_mean(const Tensor& x, const Dims& dims = {},
                                          const VarianceOptions& options = {}) {
  return {var(x, dims, options), mean(x, dims, options.keepdim)};
}
inline std::pair<Tensor, Tensor> std_mean(const Tensor& x, const Dims& dims = {},
                                          const VarianceOptions& options = {}) {
  return {stddev(x, dims, options), mean(x, dims, options.keepdim)};
}
/// `amin` and `amax`.
inline std::pair<Tensor, Tensor> aminmax(const Tensor& x, const Dims& dims = {},
                                         bool keepdim = false) {
  return {amin(x, dims, keepdim), amax(x, dims, keepdim)};
}

/// The options of `cov`.
struct CovOptions {
  double correction = 1;
  /// Strided vectors: how often each observation was made, as integers, and how much it counts.
  Tensor fweights{};
  Tensor aweights{};
};
/// The strided covariance matrix of the rows of `x`, whose columns are observations. One row, or a
/// vector, gives a number. Each two masked rows are compared at the observations that both have.
Tensor cov(const Tensor& x, const CovOptions& options = {});
/// Their correlation coefficients, likewise.
Tensor corrcoef(const Tensor& x);

/// How many elements lie in each of `bins` equal parts of [min, max], in the dtype of `x`. Equal
/// bounds stand for the range of the elements.
Tensor histc(const Tensor& x, std::int64_t bins = 100, double min = 0, double max = 0);

/// What to take where a quantile falls between two elements.
enum class Interpolation : std::uint8_t { Linear, Lower, Higher, Midpoint, Nearest };

/// The options of `quantile`.
struct QuantileOptions {
  /// Unset: the flattened tensor.
  std::optional<std::int64_t> dim{};
  bool keepdim = false;
  Interpolation interpolation = Interpolation::Linear;
};
/// The element at the fraction `q` of the ascending order, or NaN if there is one. A vector `q`
/// gives the result a first dimension.
Tensor quantile(const Tensor& x, const Operand& q, const QuantileOptions& options = {});

/// The k-th smallest element, counted from 1, and its first position. NaN is above every number.
/// A masked result is absent where fewer than k terms are present.
SortResult kthvalue(const Tensor& x, std::int64_t k, std::int64_t dim = -1, bool keepdim = false);
/// The commonest element, the smallest of several, and its last position. For a plain sparse
/// tensor the positions are strided, since that of a line without entries is not 0.
SortResult mode(const Tensor& x, std::int64_t dim = -1, bool keepdim = false);

/// `unique` that merges only equal neighbours, and so keeps the order. No NaN equals another.
/// Absent elements are left out, and whole slices must have none. For the single elements of a
/// plain sparse tensor `inverse` is undefined, since it would be full. Its values and counts are
/// strided, but along a `dim` the values keep the layout.
UniqueResult unique_consecutive(const Tensor& x, std::optional<std::int64_t> dim = {});

/// NumPy's name for `nonzero`.
inline Tensor argwhere(const Tensor& x) { return nonzero(x); }

}  // namespace sievegrad
#pragma GCC visibility pop
