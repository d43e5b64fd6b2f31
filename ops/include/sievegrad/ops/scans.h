#pragma once

// Running results and differences along one dimension, in time and memory that follow the entries.
// A scan passes over absent entries, which stay absent.

#include <sievegrad/ops/sorting.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Running products, on the pattern of `x`, which is first converted to `dtype`. Without one,
/// integers give int64. Gradients are exact at zeros too.
Tensor cumprod(const Tensor& x, std::int64_t dim, std::optional<DType> dtype = {});

/// The largest element so far, and its last position, which gets the gradient. NaN wins. It takes a
/// strided or masked tensor.
SortResult cummax(const Tensor& x, std::int64_t dim);
/// The same for the smallest element.
SortResult cummin(const Tensor& x, std::int64_t dim);
/// log(cumsum(exp(x))), without overflow, of a strided or masked tensor.
Tensor logcumsumexp(const Tensor& x, std::int64_t dim);

/// The options of `diff`.
struct DiffOptions {
  std::int64_t n = 1;
  std::int64_t dim = -1;
  /// Joined to the input first.
  Tensor prepend{};
  Tensor append{};
};
/// x[i + 1] - x[i], `n` times over. For bools it is !=. It takes any layout, and a difference is
/// present if both neighbours are.
Tensor diff(const Tensor& x, const DiffOptions& options = {});

/// The options of `trapezoid`.
struct TrapezoidOptions {
  /// Where the samples lie: a vector, or a tensor that broadcasts against them.
  Tensor x{};
  /// Or else their spacing. Unset: 1.
  std::optional<double> dx{};
  std::int64_t dim = -1;
};
/// The integral of the samples `y` by the trapezoidal rule. It takes any layout, and counts a pair
/// of neighbours if both are present.
Tensor trapezoid(const Tensor& y, const TrapezoidOptions& options = {});

}  // namespace sievegrad
#pragma GCC visibility pop
