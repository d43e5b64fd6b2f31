#pragma once

// The innermost loops of the banded products; band_plans.h describes their plans. See loops.h.

#include "loops.h"

namespace sievegrad::detail::tuned {

/// The vectors in a row of a panel, at most.
inline constexpr Int band_vectors = 4;

/// A gathered row is named by its distance from the first, in these many bytes. Addressing scales
/// by 8 for free, and 16 bits then reach 512 KiB.
inline constexpr Int offset_unit = 8;
using RowOffset = std::uint16_t;

/// How many runs the loops sum at once, which is what the registers hold.
struct GroupSizes {
  Int row_runs;
  Int slot_runs;
};
GroupSizes group_sizes(Int vectors);

/// The entries of one row within one block of columns, which are adjacent in the pattern.
struct RowRun {
  std::int32_t start;
  std::uint16_t row;  ///< Within the band.
  std::uint16_t length;
};

/// sums[i] = bias[i] + the sum of values[k] * gathered[j], for the entries k at (i, j) of a band.
struct RowBand {
  /// In groups, each with its longest run first. One more group can be read after the last.
  const RowRun* runs;
  std::span<const Int> block_ends;  ///< Where the runs of each block end.
  const RowOffset* offsets;         ///< The runs of a group take turns. Three more can be read.
  const void* values;
  const char* gathered;
  Int block_bytes;
  const void* bias;  ///< Null for zeros.
  Panel sums;
};
using RowBandLoop = void (*)(const RowBand& band);
RowBandLoop row_band_loop(DType dtype, Int vectors);

/// Runs that take turns at `slots` slots. The next group starts at a multiple of four.
struct SlotGroup {
  std::array<std::uint16_t, 4> rows;
  std::uint32_t slots;
};

/// A tile's first slots hold no entry, since the loop stores each dot this many slots late.
inline constexpr Int spare_slots = 8;

/// For the entry in slot s, of the run of row i:
///   sums[i] += values[s] * gathered[offsets[s]]
///   dots[s] = dot(own[i], gathered[offsets[s]])
struct SlotTile {
  std::span<const SlotGroup> groups;
  const RowOffset* offsets;
  const char* gathered;
  Int pitch;  ///< Of `sums` and `own`.
  const void* values = nullptr;
  char* sums = nullptr;
  bool starts_sums = false;  ///< They then start from bias[i], or 0.
  const void* bias = nullptr;
  const char* own = nullptr;
  void* dots = nullptr;
  bool adds_to_dots = false;
};
using SlotTileLoop = void (*)(const SlotTile& tile);
SlotTileLoop slot_tile_loop(StripResult result, PackedWord word, Int vectors);

/// slots[places[k]] = entries[k] for k below `count`, or the reverse.
using PlaceLoop = void (*)(void* entries, const std::uint16_t* places, Int count, void* slots);
PlaceLoop place_loop(Int element_size, bool to_slots);

}  // namespace sievegrad::detail::tuned
