#pragma once

// Reductions over `dims`, or over everything if that is empty. With `keepdim` the reduced
// dimensions stay, with size 1. Unstored entries count as zeros. Results are strided, except for
// COO with two or more sparse dimensions left and a result that is not all NaN. Absent entries do
// not count, and a result is present where some term is.

#include <sievegrad/core/tensor.h>

#include <optional>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The count of present entries, as a plain int64 tensor. Without a mask, unstored entries count
/// too.
Tensor count(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The sum. Integers and bools sum to int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The sum divided by `count`.
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// sqrt(sum(x^2)), with gradient 0 where it is 0.
Tensor norm(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// sum(|x|^ord)^(1/ord). Order 0 counts the nonzeros, and infinity takes the largest magnitude.
Tensor vector_norm(const Tensor& x, double ord, const Dims& dims = {}, bool keepdim = false);
/// The product.
Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The largest and the smallest element. NaN wins, and ties share the gradient equally. The share
/// of an unstored zero is dropped.
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// log(sum(exp(x))), without overflow, of a strided or masked tensor. Where every term is
/// -infinity, so is the result, and the gradient is 0.
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// Whether any element is nonzero, and whether all are.
Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The first position of the largest element along `dim`, or in the flattened tensor. An
/// unstored zero may be that element.
Tensor argmax(const Tensor& x, std::optional<std::int64_t> dim = {}, bool keepdim = false);
/// The same for the smallest element.
Tensor argmin(const Tensor& x, std::optional<std::int64_t> dim = {}, bool keepdim = false);

/// The middle element, the lower of two, or NaN if there is one. That element gets the gradient.
Tensor median(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// Its position, as `argmax` gives one, in a strided or masked tensor.
Tensor argmedian(const Tensor& x, std::optional<std::int64_t> dim = {}, bool keepdim = false);

/// The options of `var` and `stddev`.
struct VarianceOptions {
  double correction = 1;
  bool keepdim = false;
};

/// sum((x - mean)^2) / (count - correction). A masked result is absent unless the divisor is above
/// 0.
Tensor var(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});
/// The root of `var`. PyTorch's name, `std`, would clash with the namespace.
Tensor stddev(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});

/// exp(x) / sum(exp(x)) along `dim` of a strided or masked tensor; see also `sparse::softmax`.
/// A row of -infinity gives NaN, which reaches the gradient only if the row is used.
Tensor softmax(const Tensor& x, std::int64_t dim);
/// x - logsumexp(x) along `dim`.
Tensor log_softmax(const Tensor& x, std::int64_t dim);
/// Running sums along `dim` of a strided or masked tensor. Absent entries stay absent.
Tensor cumsum(const Tensor& x, std::int64_t dim);

}  // namespace sievegrad
#pragma GCC visibility pop
