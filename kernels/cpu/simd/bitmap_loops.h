#pragma once

// Moves between a pattern's values and a block of the full matrix. See loops.h.

#include "loops.h"

namespace sievegrad::detail::tuned {

/// A bit for each position of a pattern, which is set where an entry is stored.
struct Bitmap {
  const std::uint64_t* words;  ///< Each row starts a word. One more can be read after the last.
  const Int* starts;           ///< For each word, the count of entries before it.
  Int rows;
  Int words_per_row;
  Int stored;
};

/// A block of the matrix, as panels of `panel_columns` columns each.
struct FullBlock {
  Int row;
  Int column;
  Int rows;
  Int columns;
  Panel first;
  Int panel_columns;  ///< A multiple of a vector's lanes, unless there is one panel.
  Int panel_bytes;
};

/// Expanding writes whole vectors, with zeros in the gaps. Compressing reads the block alone.
using BitmapLoop = void (*)(const Bitmap& bitmap, void* values, const FullBlock& block);
BitmapLoop bitmap_loop(DType dtype, bool expands);

}  // namespace sievegrad::detail::tuned
