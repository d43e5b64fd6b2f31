#pragma once

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail {

inline Array absolute(const Array& x) { return compute::unary(UnaryOp::Abs, x); }

inline Array nonzero_or_one(const Array& x) {
  return compute::where(compute::compare(CompareOp::Equal, x, 0), 1, x);
}

/// As [1, side, side], in float64.
/// The elements of a float64 array, from any device.
inline std::vector<double> listed_on_host(const Array& x) {
  std::vector<double> values(x.numel());
  compute::to_host(x, values.data());
  return values;
}

inline Array identity_matrix(Int side, Device device) {
  Array identity = compute::zeros({1, side, side}, float64, device);
  compute::fill_into(1, identity.restrided(side, side + 1));
  return identity;
}

/// Gaussian elimination of [batch, n, n] in float64, with rows scaled and pivoted, on any device,
/// and outside the graph.
struct Elimination {
  Elimination(const Array& matrices, bool inverts);

  Array determinants;     ///< [batch, 1, 1], as are the next three.
  Array signs;            ///< Of the determinants.
  Array log_magnitudes;   ///< The same.
  Array smallest_pivots;  ///< In magnitude, relative to their rows.
  Array inverses;         ///< Only if asked for. A singular item's is finite, and meaningless.

 private:
  /// Blocked LU of one item after another, on the host.
  void by_items(const Array& matrices, bool inverts);
  /// Gauss-Jordan, of which every step works on the whole batch at once.
  void by_steps(const Array& matrices, bool inverts);
};

}  // namespace sievegrad::detail
