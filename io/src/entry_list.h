#pragma once

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/tensor.h>

#include <vector>

namespace sievegrad::detail {

/// A matrix's entries as they arrive from a file. The sparse constructors would take four times the
/// result's memory to sort them, since they keep a map for the gradient. Here they are dealt into
/// bands of rows, each of which is then sorted within the processor's cache.
template <class T>
class EntryList {
 public:
  /// rows x columns is below 2^63, so that a position fits 64 bits. At most `most` are added.
  EntryList(Int rows, Int columns, Int most);

  void add(Int row, Int column, T value) {
    Band& band = bands_[row >> band_bits_];
    if (band.count % page_size == 0) band.pages.push_back(&entries_[page_size * pages_used_++]);
    band.pages.back()[band.count++ % page_size] = {
        static_cast<std::uint64_t>(row) << column_bits_ | column, value};
  }

  /// CSR, or COO if few rows have entries. Duplicates are summed in the order of their arrival.
  Tensor assemble() &&;

 private:
  static constexpr std::size_t page_size = 512;
  struct Entry {
    std::uint64_t position;
    T value;
  };
  struct Band {
    std::vector<Entry*> pages;
    std::size_t count = 0;
  };

  /// Calls `visit(row, column, value)`.
  template <class Visit>
  void for_each_in(const Band& band, const Visit& visit) const;
  Tensor assemble_by_sorting() const;

  Int rows_;
  Int columns_;
  int column_bits_;
  int band_bits_;
  std::vector<Band> bands_;
  HostBuffer<Entry> entries_;
  Int pages_used_ = 0;
};

extern template class EntryList<double>;
extern template class EntryList<Int>;

}  // namespace sievegrad::detail
