#pragma once

#include <sievegrad/core/detail/array.h>

namespace sievegrad::detail {

/// Gauss-Jordan elimination of [batch, n, n] in float64, with rows scaled and pivoted. Every step
/// works on the whole batch at once, on any device, and outside the graph.
struct Elimination {
  Elimination(const Array& matrices, bool inverts);

  Array determinants;     ///< [batch, 1, 1], as is the next.
  Array smallest_pivots;  ///< In magnitude, relative to their rows.
  Array inverses;         ///< Only if asked for. A singular item's is finite, and meaningless.
};

}  // namespace sievegrad::detail
