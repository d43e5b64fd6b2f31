#pragma once

// Sorting and searching. Orders are stable. NaN is above every number, and the two zeros are equal.

#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/reduction.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Elements, and the positions that they came from.
struct SortResult {
  Tensor values;  ///< Differentiable.
  Tensor indices;
};

/// Sorts a strided tensor along `dim`. Absent entries come last, and stay absent.
SortResult sort(const Tensor& x, std::int64_t dim = -1, bool descending = false);
/// The `indices` of `sort`.
Tensor argsort(const Tensor& x, std::int64_t dim = -1, bool descending = false);
/// The first `k` of that order.
SortResult topk(const Tensor& x, std::int64_t k, std::int64_t dim = -1, bool largest = true);

/// The largest elements along `dim`, in any layout, and their first positions, which alone get the
/// gradient.
SortResult max(const Tensor& x, std::int64_t dim, bool keepdim = false);
/// The same for the smallest elements.
SortResult min(const Tensor& x, std::int64_t dim, bool keepdim = false);

/// The [count, dimensions] coordinates of the present entries that are not zero, in row-major
/// order. `x` has any layout.
Tensor nonzero(const Tensor& x);
/// Their count along `dims`, or in the whole tensor.
inline Tensor count_nonzero(const Tensor& x, const Dims& dims = {}) { return sum(ne(x, 0), dims); }

/// The result of `unique` and `unique_consecutive`.
struct UniqueResult {
  Tensor values;   ///< Ascending, and outside the graph.
  Tensor inverse;  ///< For each element, its position in `values`.
  Tensor counts;
};
/// The distinct elements of a plain strided tensor, or its distinct slices along `dim`. All NaNs
/// count as one.
UniqueResult unique(const Tensor& x, std::optional<std::int64_t> dim = {});

/// For each value, the count of elements of the ascending `sorted` below it, or with `right` not
/// above it. `sorted` is a vector, or has a row for each row of `values`.
/// An absent value gives an absent count.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);
/// The same, with the values first.
inline Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool right = false) {
  return searchsorted(boundaries, values, right);
}

}  // namespace sievegrad
#pragma GCC visibility pop
