#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

/// Some rows of a pattern of families/heads.h. Each head's features fill whole vectors.
struct HeadStrip {
  std::span<const Int> offsets;  ///< From 0, and one more than the rows.
  const Int* columns;
  Int heads;
  /// A number for each entry and head, in the strip's own order. The softmax has them padded to
  /// whole vectors of heads, and the others may overrun the last by a vector.
  void* values;
  Int vectors = 0;  ///< For each head.
  Panel own{};      ///< From the strip's first row: the sums, or the left factor of the dots.
  Panel gathered{};
  const void* seeds = nullptr;  ///< Like `values`, for the softmax's gradient.
};

/// The softmax and its gradient work in place.
enum class HeadPass : std::uint8_t { Sums, Dots, Softmax, SoftmaxGradient };

using HeadLoop = void (*)(const HeadStrip& strip);
HeadLoop head_loop(HeadPass pass, DType dtype);

}  // namespace sievegrad::detail::tuned
