#pragma once

// Plans for products whose gathered rows are used often enough to be kept in a cache. The pattern
// is cut into tiles, and a run is one row's part of a tile. Within a tile the runs are sorted by
// length and taken in groups, as in the sliced ELLPACK format. A run keeps the order of its
// entries, so no choice of tiles changes a bit of a sum.

#include <sievegrad/core/detail/host_buffer.h>

#include <vector>

#include "simd/band_loops.h"

namespace sievegrad::detail::tuned {

/// How many gathered rows of `pitch` bytes a tile should span.
Int gathered_per_tile(const CompressedRows& pattern, Int pitch);

/// For sums along the pattern's own rows, which read the values where they lie. A tile is a band of
/// rows against a block of columns.
class RowPlan {
 public:
  /// Built on first use, and kept with the pattern, which has fewer than 2^31 entries.
  static const RowPlan& of(const CompressedRows& pattern, Int pitch, Int vectors);

  Int bands() const { return std::ssize(bands_); }
  /// `bias` is null or starts at the band, as `sums` does. `gathered` has the plan's pitch.
  RowBand band(Int index, const void* values, const char* gathered, const void* bias,
               Panel sums) const;

  Int band_rows = 0;

 private:
  struct Band {
    Int first_entry = 0;
    std::vector<RowRun> runs;
    std::vector<Int> block_ends;
  };

  template <class Index>
  void build_band(const CompressedRows& pattern, Int index, Int group_size);

  Int pitch_ = 0;
  Int block_columns_ = 0;
  std::vector<Band> bands_;
  HostBuffer<RowOffset> offsets_;
};

/// For dots, and for sums along the pattern's columns. A tile is a block of the rows that are
/// summed against a band of those that are gathered. Its entries lie in slots, in the order in
/// which the loop meets them. A slot that pads a run gathers a row of zeros, which precedes the
/// band.
class SlotPlan {
 public:
  /// Entries that are adjacent in the pattern.
  struct Segment {
    Int start;
    Int length;
  };

  struct Tile {
    /// Puts the pattern's values into the tile's slots. Padding gets -0, which changes no sum.
    void fill_slots(const void* values, DType dtype, void* slots) const;
    /// Puts the numbers in the tile's slots at their entries' positions in the pattern.
    void empty_slots(void* slots, DType dtype, void* values) const;

    Int first_slot = 0;  ///< Within an array that holds the slots of all tiles.
    std::vector<SlotGroup> groups;
    HostBuffer<RowOffset> offsets;  ///< One for each slot.
    std::vector<Segment> segments;
    HostBuffer<std::uint16_t> places;    ///< The slot of each entry of the segments.
    std::vector<std::uint16_t> padding;  ///< The slots of the groups that hold no entry.
  };

  /// The most rows in a block.
  static constexpr Int largest_block = 8192;

  /// Built on first use, and kept with the pattern. If it is `transposed`, the rows that are summed
  /// are the pattern's columns.
  static const SlotPlan& of(const CompressedRows& pattern, bool transposed, Int block_rows,
                            Int pitch, Int vectors);

  const Tile& tile(Int block, Int band) const {
    return tiles[transposed ? band * blocks + block : block * bands + band];
  }

  bool transposed = false;
  Int block_rows = 0;
  Int band_rows = 0;
  Int blocks = 0;
  Int bands = 0;
  Int slots = 0;
  Int most_tile_slots = 0;
  std::vector<Tile> tiles;  ///< In the order of the pattern's rows.
};

}  // namespace sievegrad::detail::tuned
