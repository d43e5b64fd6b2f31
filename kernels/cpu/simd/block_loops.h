#pragma once

// The innermost loops of the block products. See loops.h.

#include "loops.h"

namespace sievegrad::detail::tuned {

/// The sums that a loop holds in registers.
struct TileShape {
  Int rows;
  Int vectors;
};
inline constexpr Int tallest_tile = 8;
inline constexpr Int widest_tile = 4;
/// The most rows that fit in the registers beside `vectors`.
Int tile_rows_beside(Int vectors);

/// One stored block's part in a sum, as offsets in bytes from a tile's `a` and `b`.
struct BlockTerm {
  Int a;
  Int b;
  Int ahead;  ///< The offset from the tile's `ahead` of a later block, which is prefetched.
};

/// c = the sum of a b over the terms, or c += that. The rows of `b` and `c` are whole vectors.
struct SumTile {
  std::span<const BlockTerm> terms;
  const char* a;
  Int a_row_step;
  Int a_depth_step;
  Int depth;  ///< Words in each term.
  Int rows;
  const char* b;  ///< Its rows follow one another, as those of `c` do.
  char* c;
  bool accumulate;
  /// Later blocks are prefetched from here, at the pace at which the present one is read.
  const char* ahead;
};
using SumTileLoop = void (*)(const SumTile& tile);
SumTileLoop sum_tile_loop(PackedWord word, TileShape shape);
/// For one dense column, which `b` holds without gaps, and as many rows as a vector has lanes. It
/// runs its vectors along the rows or the columns of `a`, whichever are contiguous. The rows of `c`
/// are a vector apart.
SumTileLoop sum_column_loop(PackedWord word, bool row_major);

/// The bytes in a row of an OuterTile's `a`.
inline constexpr Int outer_pitch = 64;

/// One vector's width of the columns of a stored block.
struct OuterColumns {
  const char* b;  ///< A vector for each step of the sum.
  char* c;
  Int count;
};

/// c = a^T b, or c += that, for each of the shape's vectors, which may lie in different blocks.
struct OuterTile {
  const char* a;
  const OuterColumns* columns;
  Int depth;
  Int rows;
  Int c_offset;
  Int c_pitch;
  bool accumulate;
  Panel ahead;  ///< A line of each of its first `depth` rows is fetched for later.
};
using OuterTileLoop = void (*)(const OuterTile& tile);
OuterTileLoop outer_tile_loop(PackedWord word, TileShape shape);

/// sums = alpha sums + beta addend, on rows of whole vectors that follow one another.
struct Rescaling {
  void* sums;
  Int rows;
  Int vectors;
  double alpha;
  double beta;
  const void* addend;  ///< Laid out as the sums are, or null.
  bool one_per_row;    ///< The addend has just one number for each row.
};
using RescaleLoop = void (*)(const Rescaling& job);
RescaleLoop rescale_loop(DType dtype);

/// Copies `columns` elements of each row, and fills the rest of `to`'s whole vectors with zeros.
using PadLoop = void (*)(Panel from, Int rows, Int columns, Panel to);
PadLoop pad_loop(Int element_size);

/// Makes each two rows of bfloat16 one row of pairs.
using InterleaveLoop = void (*)(Panel from, Int pairs, Int columns, Panel to);
InterleaveLoop interleave_loop();

}  // namespace sievegrad::detail::tuned
