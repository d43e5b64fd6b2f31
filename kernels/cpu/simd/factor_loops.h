#pragma once

#include <sievegrad/kernels/detail/host_algebra.h>

#include "loops.h"

namespace sievegrad::detail::tuned {

/// The inner dimension is summed in slabs of this depth, so that a strip of b stays in the
/// first-level cache.
inline constexpr Int slab_depth = 128;
/// Triangles up to this side are solved in registers, and larger ones are halved.
inline constexpr Int smallest_triangle = 2 * gemm_tile_rows;

/// Where a larger triangle is cut: near its middle, and at a whole count of the smallest.
constexpr Int first_half_of(Int side) {
  return (side / smallest_triangle + 1) / 2 * smallest_triangle;
}

/// c -= a b, where a has at most `slab_depth` columns.
struct Slab {
  HostBlock a;
  HostBlock b;
  HostBlock c;
  /// Row i of c is needed from column i - `lead` on.
  Int lead;
  bool overwrites;
  /// Null, or room for a, with its rows rounded up to whole tiles.
  double* a_space;
};

struct FactorLoops {
  void (*subtract_slab)(const Slab& slab);
  /// y -= a x, for contiguous vectors.
  void (*subtract_vector_product)(const HostBlock& a, const double* x, double* y);
  /// `solve_triangle`, up to `smallest_triangle` rows.
  void (*substitute)(const Triangle& t, const HostBlock& b);
  /// `factorise_lu` for a column-major matrix of a few columns.
  void (*factorise_panel)(const HostBlock& a, int* swaps);
  /// to(places[i] - shift, places[j] - shift) += from(i, j), for `begin` <= i < `end` and j >= i.
  /// The places ascend, here and below.
  void (*extend_add)(const HostBlock& from, const int* places, Int begin, Int end, Int shift,
                     const HostBlock& to);
  /// to(i, j) = from(places[i], places[j]), for `begin` <= i < `end`.
  void (*extract)(const HostBlock& from, const int* places, Int begin, Int end,
                  const HostBlock& to);
};
const FactorLoops& factor_loops();

}  // namespace sievegrad::detail::tuned
