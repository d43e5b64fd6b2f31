#pragma once

// What products without tiles know of a pattern.

#include <sievegrad/core/detail/host_buffer.h>

#include "simd/loops.h"

namespace sievegrad::detail::tuned {

/// The compressed rows of a pattern's transpose. Every array has the pattern's index dtype.
struct TransposePlan {
  /// Built on first use, and kept with the pattern.
  static const TransposePlan& of(const CompressedRows& pattern);

  // These reorder one element, of `size` bytes, for each entry.
  void from_pattern_order(const void* in, Int size, void* out) const;
  void to_pattern_order(const void* in, Int size, void* out) const;

  DType index_dtype = int32;
  HostBuffer<char> offsets{};
  HostBuffer<char> indices{};
  HostBuffer<char> sources{};  ///< The position in the pattern of each entry.
  HostBuffer<char> places{};   ///< The inverse of `sources`.
};

/// Some of a matrix's compressed rows, each as one run.
Runs whole_rows(DType index_dtype, const void* offsets, const void* indices, Int first_row,
                Int row_count);

/// Whether a row or a column has more entries than `longest_plain_sum`.
bool has_long_lines(const CompressedRows& pattern);

/// Counts a product of so many `vectors` a row. True once the pattern's earlier products have taken
/// about as long as a plan would have saved, so that one which is soon dropped never pays for it.
bool repays_plan(const CompressedRows& pattern, Int vectors);

}  // namespace sievegrad::detail::tuned
