#include "entry_list.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/keys.h>

#include <numeric>

#include "cpu/parallel.h"

namespace sievegrad::detail {
namespace {

/// Calls `visit(row, column, value)` for each entry and each mirror image.
template <class T, class Visit>
void for_each_listed(const EntryList<T>& list, bool transposed, const Visit& visit) {
  for (const auto& entry : list.entries) {
    const Int first = transposed ? list.column(entry) : list.row(entry);
    const Int second = transposed ? list.row(entry) : list.column(entry);
    visit(first, second, entry.value);
    if (list.mirror != 0 && first != second) {
      visit(second, first, list.mirror < 0 ? -entry.value : entry.value);
    }
  }
}

template <class T>
Tensor assemble_by_sorting(const EntryList<T>& list) {
  std::vector<Int> rows;
  std::vector<Int> columns;
  std::vector<T> values;
  for_each_listed(list, false, [&](Int row, Int column, T value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  });
  return sparse_coo_tensor(stack({tensor(rows), tensor(columns)}), tensor(values),
                           {list.rows, list.columns});
}

/// Rows whose entries are in any order.
template <class T>
struct LooseRows {
  Int count;
  std::int32_t* offsets;
  std::int32_t* indices;
  T* values;

  /// True if some row has an index twice.
  bool sort() const {
    std::atomic<bool> repeats = false;
    tuned::parallel_ranges(
        count, 1 + offsets[count] / std::max<Int>(count, 1), [&](Int first, Int last) {
          std::vector<std::uint64_t> order;  // An index, and below it the entry's place in the row.
          std::vector<T> before;
          for (Int row = first; row < last; ++row) {
            std::int32_t* begin = indices + offsets[row];
            std::int32_t* end = indices + offsets[row + 1];
            if (std::adjacent_find(begin, end, std::greater_equal()) == end) continue;
            order.clear();
            for (const std::int32_t* at = begin; at != end; ++at) {
              order.push_back(static_cast<std::uint64_t>(*at) << 32 | order.size());
            }
            std::ranges::sort(order);
            before.assign(values + offsets[row], values + offsets[row + 1]);
            for (std::size_t k = 0; k < order.size(); ++k) {
              begin[k] = static_cast<std::int32_t>(order[k] >> 32);
              values[offsets[row] + k] = before[order[k] & UINT32_MAX];
            }
            if (std::adjacent_find(begin, end) != end) repeats = true;
          }
        });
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
          values[kept - 1] += values[at];
        } else if (__builtin_add_overflow(values[kept - 1], values[at], &values[kept - 1])) {
          fail<ValueError>("the sum of its duplicate entries does not fit 64 bits.");
        }
      }
      offsets[row + 1] = kept;
    }
  }
};

}  // namespace

template <class T>
Tensor EntryList<T>::assemble(bool by_column) && {
  const Int height = by_column ? columns : rows;
  if (std::max({rows, columns, 2 * entries.size()}) >= INT32_MAX ||
      height > 4 * entries.size() + 1024) {
    return assemble_by_sorting(*this);
  }
  // A counting sort. starts[r + 1] is where row r's next entry goes, and so becomes the row's end.
  const Array offsets = compute::zeros(height + 2, int32, cpu);
  auto* starts = offsets.view().as<std::int32_t>();
  for_each_listed(*this, by_column, [&](Int row, Int, T) { ++starts[row + 2]; });
  std::partial_sum(starts, starts + height + 2, starts);
  const Array indices = compute::empty(starts[height + 1], int32, cpu);
  const Array values = compute::empty(starts[height + 1], dtype_of<T>, cpu);
  auto* placed_columns = indices.view().as<std::int32_t>();
  T* placed_values = values.view().as<T>();
  for_each_listed(*this, by_column, [&](Int row, Int column, T value) {
    const std::int32_t at = starts[row + 1]++;
    placed_columns[at] = static_cast<std::int32_t>(column);
    placed_values[at] = value;
  });
  entries = {};
  const LooseRows<T> loose{height, starts, placed_columns, placed_values};
  if (loose.sort()) loose.sum_duplicates();
  const auto front = [](const Array& x, Int size) {
    return size == x.size(0) ? x : compute::clone(x.sliced(0, 0, size));
  };
  const Form form{by_column ? sparse_csc : sparse_csr, {rows, columns}};
  return wrap(front(values, starts[height]),
              pattern_from_rows(front(offsets, height + 1), front(indices, starts[height]), form));
}

template struct EntryList<double>;
template struct EntryList<Int>;

}  // namespace sievegrad::detail
