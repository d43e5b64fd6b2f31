#pragma once

// Sums of matrix products that a list of indices picks.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad::sparse {

/// Starts from zeros of [size, m, n], and does out[r] += blocks[p] others[q] for each row (r, p, q)
/// of the [count, 3] `indices`. `blocks` is [P, m, k] and `others` is [Q, k, n], both strided and
/// floating. Rows may repeat, and come in any order. Differentiable in both factors. Each call
/// sorts the rows and copies a block for each, which a BSR matrix avoids.
Tensor scatter_mm(const Tensor& blocks, const Tensor& others, const Tensor& indices,
                  std::int64_t size);

}  // namespace sievegrad::sparse
#pragma GCC visibility pop
