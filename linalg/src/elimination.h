#pragma once

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail {

inline Array absolute(const Array& x) { return compute::unary(UnaryOp::Abs, x); }

inline Array nonzero_or_one(const Array& x) {
  return compute::where(compute::compare(CompareOp::Equal, x, 0), 1, x);
}

/// As [1, side, side], in float64.
inline Array identity_matrix(Int side, Device device) {
  Array identity = compute::zeros({1, side, side}, float64, device);
  compute::fill_into(1, identity.restrided(side, side + 1));
  return identity;
}

/// Gauss-Jordan elimination of [batch, n, n] in float64, with rows scaled and pivoted. Every step
/// works on the whole batch at once, on any device, and outside the graph.
struct Elimination {
  Elimination(const Array& matrices, bool inverts);

  Array determinants;     ///< [batch, 1, 1], as is the next.
  Array smallest_pivots;  ///< In magnitude, relative to their rows.
  Array inverses;         ///< Only if asked for. A singular item's is finite, and meaningless.
};

}  // namespace sievegrad::detail
