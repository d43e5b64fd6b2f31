#pragma once

// A few eigenpairs of a large symmetric matrix, with their gradients.

#include <sievegrad/linalg/solve.h>

#pragma GCC visibility push(default)
namespace sievegrad::linalg {

/// An end of the spectrum. Python calls them "SA" and "LA".
enum class Which : std::uint8_t { SmallestAlgebraic, LargestAlgebraic };

/// The result of `eigsh`.
struct EigshResult {
  Tensor values;   ///< [k], ascending.
  Tensor vectors;  ///< [n, k], with V^T M V = I.
};

/// The `k` eigenpairs at one end of the spectrum of A v = lambda M v, for symmetric matrices in any
/// layout, on the CPU. M must be positive definite, and is the identity if left out. A repeated
/// eigenvalue is found as often as it occurs.
///
/// Both results are differentiable in both matrices, with symmetric gradients on their patterns.
/// Backward refuses a loss that depends on which vectors were chosen for a repeated eigenvalue.
EigshResult eigsh(const Tensor& a, std::int64_t k, const Tensor& m = {},
                  Which which = Which::SmallestAlgebraic);

}  // namespace sievegrad::linalg
#pragma GCC visibility pop
