#pragma once

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/tensor.h>

#include <bit>

namespace sievegrad::detail {

/// A matrix's entries in a file's order. The sparse constructors would take four times the result's
/// memory to sort them, since they keep a map for the gradient.
template <class T>
struct EntryList {
  struct Entry {
    std::uint64_t position;
    T value;
  };

  /// rows x columns is below 2^63, so that a position fits 64 bits.
  EntryList(Int row_count, Int column_count, Int count, Int mirror_factor)
      : rows(row_count), columns(column_count), mirror(mirror_factor), entries(count) {}

  Entry entry(Int row, Int column, T value) const {
    return {static_cast<std::uint64_t>(row) << column_bits | column, value};
  }
  Int row(const Entry& at) const { return static_cast<Int>(at.position >> column_bits); }
  Int column(const Entry& at) const {
    return static_cast<Int>(at.position & ((std::uint64_t{1} << column_bits) - 1));
  }

  /// CSR, or CSC if `by_column`; COO if few rows have entries. Duplicates are summed in order.
  Tensor assemble(bool by_column) &&;

  Int rows;
  Int columns;
  Int mirror;  ///< The factor from an entry to its mirror image, or 0 if it has none.
  int column_bits = static_cast<int>(std::bit_width<std::uint64_t>(std::max<Int>(columns, 1) - 1));
  HostBuffer<Entry> entries;
};

extern template struct EntryList<double>;
extern template struct EntryList<Int>;

}  // namespace sievegrad::detail
