#pragma once

#include <sievegrad/core/detail/host_buffer.h>

#include <vector>

#include "simd/loops.h"

namespace sievegrad::detail::tuned {

/// Tiles of `strip_rows` by `block_columns`, or none if they are 0. While a tile is worked on, the
/// dense rows that its columns stand for stay in a cache.
struct Tiling {
  Int strip_rows = 0;
  Int block_columns = 0;
};

inline constexpr Int usual_strip_rows = 256;

/// Chooses the tiles for a matrix whose columns stand for dense rows of `pitch` bytes, so that
/// `threads` can share the strips evenly.
Tiling choose_tiling(Int rows, Int columns, Int stored, Int pitch, int threads);

/// The entries of a pattern, or of its transpose, in the order in which products visit them.
/// Every array has the pattern's index dtype.
struct SparsePlan {
  /// The runs of the rows from `first_row` on. A tiled plan has only the strips that it was made
  /// for.
  Runs runs(Int first_row, Int row_count) const;
  /// The `sources` of those runs, if the plan is not transposed.
  const void* run_sources(Int first_row) const;
  // These reorder one element, of `size` bytes, for each entry.
  void from_pattern_order(const void* in, Int size, void* out) const;
  void to_pattern_order(const void* in, Int size, void* out) const;

  DType index_dtype = int32;
  bool transposed = false;
  Int strip_rows = 0;   ///< 0 if each row is one run, and the rows are in order.
  Int strip_slots = 0;  ///< Of `offsets` and `rows`, for each strip.
  std::vector<Int> run_counts{};
  HostBuffer<char> offsets{};
  HostBuffer<char> rows{};
  HostBuffer<char> indices{};
  /// The position in the pattern of each entry if the plan is transposed, else of each run's first.
  HostBuffer<char> sources{};
  HostBuffer<char> places{};  ///< If it is transposed, the inverse of `sources`.
};

/// Some of a matrix's compressed rows, each as one run.
Runs whole_rows(DType index_dtype, const void* offsets, const void* indices, Int first_row,
                Int row_count);

/// Built on first use, and kept with the pattern. Its size is that of the stored entries plus one
/// slot for each row in each block of columns, so tile only where most such slots get an entry.
const SparsePlan& plan_for(const CompressedRows& pattern, bool transposed, Tiling tiling);

/// Whether this was asked of the same pattern before. A plan repays only a pattern that is reused.
bool is_reused(const CompressedRows& pattern);

}  // namespace sievegrad::detail::tuned
