#pragma once

// The 2:4 layout: a matrix that stores two of every four neighbours in a row, as half the values
// and two bits for each.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad::sparse {

/// A differentiable copy of a matrix in any layout, whose columns are a multiple of four. It keeps
/// the nonzeros of a strided `x`, the stored entries of a sparse one or the present entries of a
/// masked one; or, if the boolean `mask` is defined, just those where that is true. A group with
/// more than two is refused, and one with fewer gets stored zeros, at the start of an empty pair.
Tensor to_sparse_semi_structured(const Tensor& x, const Tensor& mask = {});

/// The options of `semi_structured_mm`.
struct SemiStructuredOptions {
  /// Each is undefined, or a strided vector with a value for each row of the 2:4 factor.
  Tensor alpha{};
  Tensor bias{};
  /// Swaps the last two dimensions of the result, which is written in that order.
  bool transpose_result = false;
};

/// alpha[i] x (a b)[..., i, j] + bias[i] in one pass, for a 2:4 `a` and a strided `b` of any rank.
/// Floating operands share one dtype. int8 factors are summed in int32, and the result has the
/// dtype of `alpha` and `bias`, which is int32 or float32; without them it is int32.
Tensor semi_structured_mm(const Tensor& a, const Tensor& b,
                          const SemiStructuredOptions& options = {});

}  // namespace sievegrad::sparse
#pragma GCC visibility pop
