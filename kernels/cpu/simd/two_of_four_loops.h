#pragma once

// The innermost loops of products with a 2:4 matrix. As in loops.h, they are serial.

#include "loops.h"

namespace sievegrad::detail::tuned {

/// The rows of the dense factor that stay in the first-level cache while a strip passes them.
inline constexpr Int group_block_rows = 64;
/// The transposed product copies values in tiles of `group_block_rows` by this many.
inline constexpr Int group_tile_entries = 16;

/// A part of a 2:4 matrix against a packed block of a dense one. The rows of `block` and `own` are
/// as wide as the loop's vectors, and have no gaps.
struct GroupStrip {
  Int rows = 0;
  Int groups = 0;
  Panel values;  ///< Dots writes these, and the other loops read them.
  const void* block = nullptr;
  void* own = nullptr;
  bool accumulate = false;
  Panel positions{};  ///< For Sums and Dots.
  // For TransposedSums: the count of each column's entries, and their places in their tile.
  const std::uint8_t* counts = nullptr;
  const std::uint16_t* places = nullptr;
};
/// What a loop computes for entry k at (i, j).
enum class GroupResult : std::uint8_t {
  Sums,            ///< own[i] += values[k] * block[j]
  TransposedSums,  ///< own[j] += values[k] * block[i]
  Dots,            ///< values[k] += dot(own[i], block[j])
};
struct GroupLoop {
  void (*run)(const GroupStrip& strip);
  Int vectors;
};
inline constexpr Int most_group_vectors = 8;
/// The narrowest loop with at least `vectors`.
GroupLoop group_loop(GroupResult result, DType dtype, Int vectors);

/// out[i] = dot(A[i], x), with vectors along the rows of A. `x` has zeros up to a whole pair of
/// vectors. Null where vectors are too short for that.
using GroupVectorLoop = void (*)(const TwoOfFour& rows, const void* values, const void* x,
                                 void* out);
GroupVectorLoop group_vector_loop(DType dtype);

/// sums[i] = alpha[i] * sums[i] + bias[i] for rows without gaps. Either vector may be null.
using RowEpilogueLoop = void (*)(void* sums, Int rows, Int width, const void* alpha,
                                 const void* bias);
RowEpilogueLoop row_epilogue_loop(DType dtype);

/// int8 goes through the processor's dot products of four bytes, so a group is a 32-bit word.
struct ByteLoops {
  /// Writes each group with its two zeros, and each row's sum of values.
  void (*expand)(const TwoOfFour& rows, const std::int8_t* values, std::uint32_t* words,
                 std::int32_t* totals);
  /// sums[i] = words[i] x panel - 128 totals[i], for a panel of [groups, width] words whose bytes
  /// are 128 too large. `width` is up to `panel_width`, in whole vectors.
  void (*multiply)(const std::uint32_t* words, const std::int32_t* totals, Int rows, Int groups,
                   const std::uint32_t* panel, Int width, std::int32_t* sums);
  Int panel_width;
};
/// All null if the processor has no such products.
ByteLoops byte_loops();

}  // namespace sievegrad::detail::tuned
