#include "entry_list.h"

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/keys.h>

#include <bit>
#include <cmath>
#include <span>

#include "cpu/parallel.h"
#include "stored_values.h"

namespace sievegrad::detail {
namespace {

int bits_below(Int size) {
  return static_cast<int>(std::bit_width<std::uint64_t>(std::max<Int>(size, 1) - 1));
}

/// Sorts distinct keys. In a short row, counting the smaller ones avoids mispredicted branches.
void sort_row_keys(std::vector<std::uint64_t>& keys) {
  std::array<std::uint64_t, 24> given{};
  if (keys.size() > given.size()) {
    std::ranges::sort(keys);
    return;
  }
  const std::span short_row(given.begin(), std::ranges::copy(keys, given.begin()).out);
  for (const std::uint64_t key : short_row) {
    std::size_t rank = 0;
    for (const std::uint64_t other : short_row) rank += other < key ? 1 : 0;
    keys[rank] = key;
  }
}

/// Rows whose entries are in any order.
template <class T>
struct LooseRows {
  Int count;
  std::int32_t* offsets;
  std::int32_t* indices;
  T* values;

  /// True if one of the rows has an index twice. The first starts at `start`.
  bool sort(Int first, Int last, std::int32_t start) const {
    bool repeats = false;
    std::vector<std::uint64_t> order;  // An index, and below it the entry's place in the row.
    std::vector<T> before;
    for (Int row = first; row < last; start = offsets[++row]) {
      std::int32_t* begin = indices + start;
      std::int32_t* end = indices + offsets[row + 1];
      if (std::adjacent_find(begin, end, std::greater_equal()) == end) continue;
      order.resize(end - begin);
      for (std::size_t k = 0; k < order.size(); ++k) {
        order[k] = static_cast<std::uint64_t>(begin[k]) << 32 | k;
      }
      sort_row_keys(order);
      before.assign(values + start, values + offsets[row + 1]);
      for (std::size_t k = 0; k < order.size(); ++k) {
        begin[k] = static_cast<std::int32_t>(order[k] >> 32);
        values[start + k] = before[order[k] & UINT32_MAX];
      }
      repeats |= std::adjacent_find(begin, end) != end;
    }
    return repeats;
  }

  void sum_duplicates() const {
    std::int32_t kept = 0;
    for (Int row = 0, at = 0; row < count; ++row) {
      const std::int32_t first = kept;
      for (; at < offsets[row + 1]; ++at) {
        if (kept == first || indices[kept - 1] != indices[at]) {
          indices[kept] = indices[at];
          values[kept++] = values[at];
        } else if constexpr (std::is_floating_point_v<T>) {
          const bool were_finite = std::isfinite(values[kept - 1]) && std::isfinite(values[at]);
          values[kept - 1] += values[at];
          if (were_finite && std::isinf(values[kept - 1])) refuse_sum(float64);
        } else if (__builtin_add_overflow(values[kept - 1], values[at], &values[kept - 1])) {
          refuse_sum(int64);
        }
      }
      offsets[row + 1] = kept;
    }
  }
};

}  // namespace

template <class T>
EntryList<T>::EntryList(Int rows, Int columns, Int most)
    : rows_(rows),
      columns_(columns),
      column_bits_(bits_below(columns)),
      band_bits_(std::max(bits_below(rows) - std::min(bits_below(most >> 15), 8), 0)),
      bands_((rows >> band_bits_) + 1),
      entries_(most + page_size * bands_.size()) {}

template <class T>
template <class Visit>
void EntryList<T>::for_each_in(const Band& band, const Visit& visit) const {
  const int bits = column_bits_;
  for (std::size_t first = 0; first < band.count; first += page_size) {
    const std::span page(band.pages[first / page_size], std::min(page_size, band.count - first));
    for (const auto& [position, value] : page) {
      visit(static_cast<Int>(position >> bits),
            static_cast<Int>(position & ((std::uint64_t{1} << bits) - 1)), value);
    }
  }
}

template <class T>
Tensor EntryList<T>::assemble_by_sorting() const {
  std::vector<Int> rows;
  std::vector<Int> columns;
  std::vector<T> values;
  for (const Band& band : bands_) {
    for_each_in(band, [&](Int row, Int column, T value) {
      rows.push_back(row);
      columns.push_back(column);
      values.push_back(value);
    });
  }
  const Tensor indices = stack({tensor(rows), tensor(columns)});
  return with_widened_sums(tensor(values), [&](const Tensor& wide) {
    return sparse_coo_tensor(indices, wide, {rows_, columns_});
  });
}

template <class T>
Tensor EntryList<T>::assemble() && {
  std::vector<Int> band_starts{0};
  for (const Band& band : bands_) band_starts.push_back(band_starts.back() + band.count);
  const Int count = band_starts.back();
  if (std::max({rows_, columns_, count}) >= INT32_MAX || rows_ > 4 * count + 1024) {
    return assemble_by_sorting();
  }
  const Array offsets = compute::zeros(rows_ + 1, int32, cpu);
  const Array indices = compute::empty(count, int32, cpu);
  const Array values = compute::empty(count, dtype_of<T>, cpu);
  auto* ends = offsets.view().as<std::int32_t>() + 1;
  auto* columns = indices.view().as<std::int32_t>();
  T* numbers = values.view().as<T>();
  std::atomic<bool> repeats = false;
  tuned::parallel_for(tuned::threads_for(count), std::ssize(bands_), [&](Int at, int) {
    // A counting sort: ends[r] holds row r's count, then where its next entry goes, and so its end.
    const Int first = at << band_bits_;
    const Int last = std::min(rows_, (at + 1) << band_bits_);
    const auto start = static_cast<std::int32_t>(band_starts[at]);
    for_each_in(bands_[at], [&](Int row, Int, T) { ++ends[row]; });
    for (Int row = first, next = start; row < last; ++row) next += std::exchange(ends[row], next);
    for_each_in(bands_[at], [&](Int row, Int column, T value) {
      const std::int32_t place = ends[row]++;
      columns[place] = static_cast<std::int32_t>(column);
      numbers[place] = value;
    });
    if (LooseRows<T>{rows_, ends - 1, columns, numbers}.sort(first, last, start)) repeats = true;
  });
  entries_ = {};
  if (repeats) LooseRows<T>{rows_, ends - 1, columns, numbers}.sum_duplicates();
  const auto front = [kept = ends[rows_ - 1], count](const Array& x) {
    return kept > count - count / 8 ? x.sliced(0, 0, kept) : compute::clone(x.sliced(0, 0, kept));
  };
  return wrap(front(values),
              pattern_from_rows(offsets, front(indices), {sparse_csr, {rows_, columns_}}));
}

template class EntryList<double>;
template class EntryList<Int>;

}  // namespace sievegrad::detail
