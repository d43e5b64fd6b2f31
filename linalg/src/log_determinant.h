#pragma once

// Log-determinants and selected inverses, with their gradients. Each is the other's derivative.

#include "system.h"

namespace sievegrad::detail {

/// For a sparse system, `factors` may be empty. It then finds its own.
linalg::SlogdetResult log_determinant(const System& system, const FactorsOfItem& factors = {});

/// The logarithm of the determinant itself.
Tensor log_of(const linalg::SlogdetResult& determinant);

/// `system` is that of the sparse `a`. `factors` is empty unless it has numbers.
Tensor inverse_on_pattern(const Tensor& a, const System& system, const FactorsOfItem& factors);

/// Of [batch, n, n], the logarithms of the magnitudes and the signs, each as [batch, 1, 1].
std::array<Array, 2> dense_log_determinants(const Array& matrices);

/// Ones, but NaN where the sign of a determinant is zero or NaN.
inline Array nan_where_singular(const Array& signs) {
  return compute::binary(BinaryOp::Div, signs, signs);
}

}  // namespace sievegrad::detail
