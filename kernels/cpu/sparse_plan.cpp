#include "sparse_plan.h"

#include <sievegrad/core/detail/counting_sort.h>
#include <sievegrad/kernels/detail/host_types.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "parallel.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

template <class Index>
Index* allocate(HostBuffer<char>& buffer, Int count) {
  buffer = HostBuffer<char>(count * static_cast<Int>(sizeof(Index)));
  return reinterpret_cast<Index*>(buffer.data());
}

/// A counting sort by column.
template <class Index>
TransposePlan transpose(const CompressedRows& pattern) {
  const auto* row_offsets = static_cast<const Index*>(pattern.offsets);
  const auto* columns = static_cast<const Index*>(pattern.indices);
  TransposePlan plan{pattern.index_dtype};
  auto* offsets = allocate<Index>(plan.offsets, pattern.columns + 1);
  auto* indices = allocate<Index>(plan.indices, pattern.stored);
  auto* sources = allocate<Index>(plan.sources, pattern.stored);
  auto* places = allocate<Index>(plan.places, pattern.stored);
  std::fill_n(offsets, pattern.columns + 1, 0);
  Index* cursors = counting_sort_cursors(std::span(offsets, pattern.columns + 1),
                                         std::span(columns, pattern.stored));
  for (Int row = 0; row < pattern.rows; ++row) {
    for (Index k = row_offsets[row], end = row_offsets[row + 1]; k < end; ++k) {
      const Index place = places[k] = cursors[columns[k]]++;
      indices[place] = static_cast<Index>(row);
      sources[place] = k;
    }
  }
  return plan;
}

/// Elements move as integers, which more of the processor's ports can store.
template <Int Size, class Index>
void permute(const void* in, const HostBuffer<char>& order, void* out) {
  const Int count = order.size() / sizeof(Index);
  const bool from_memory = order.size() > 2 * cache_sizes().level2;
  parallel_ranges(count, 4, [&](Int begin, Int end) {
    const auto* from = static_cast<const char*>(in);
    const auto* index = reinterpret_cast<const Index*>(order.data());
    auto* to = static_cast<char*>(out);
    constexpr Int ahead = 64;
    for (const Int stop = from_memory ? std::min(end, count - ahead) : 0; begin < stop; ++begin) {
      __builtin_prefetch(from + index[begin + ahead] * Size, 0, 2);
      std::memcpy(to + begin * Size, from + index[begin] * Size, Size);
    }
#pragma GCC unroll 8
    for (Int k = begin; k < end; ++k) std::memcpy(to + k * Size, from + index[k] * Size, Size);
  });
}

void reorder(DType index_dtype, const HostBuffer<char>& order, const void* in, Int size,
             void* out) {
  with_index_type(index_dtype, [&]<class Index>(Index) {
    (size == 4 ? permute<4, Index> : permute<8, Index>)(in, order, out);
  });
}

struct LongestLine {
  Int length = 0;
};

template <class Index>
LongestLine find_longest_line(const CompressedRows& pattern) {
  const auto* offsets = static_cast<const Index*>(pattern.offsets);
  std::vector<Index> heights(pattern.columns);
  for (const Index column : std::span(static_cast<const Index*>(pattern.indices), pattern.stored)) {
    ++heights[column];
  }
  Index longest = std::ranges::max(heights);
  for (Int row = 0; row < pattern.rows; ++row) {
    longest = std::max<Index>(longest, offsets[row + 1] - offsets[row]);
  }
  return {longest};
}

struct UseCount {
  std::unique_ptr<std::atomic<Int>> vectors = std::make_unique<std::atomic<Int>>(0);
};

}  // namespace

const TransposePlan& TransposePlan::of(const CompressedRows& pattern) {
  return pattern.plans->get<TransposePlan>(0, [&] {
    return pattern.index_dtype == int32 ? transpose<std::int32_t>(pattern)
                                        : transpose<Int>(pattern);
  });
}

void TransposePlan::from_pattern_order(const void* in, Int size, void* out) const {
  reorder(index_dtype, sources, in, size, out);
}

void TransposePlan::to_pattern_order(const void* in, Int size, void* out) const {
  reorder(index_dtype, places, in, size, out);
}

Runs whole_rows(DType index_dtype, const void* offsets, const void* indices, Int first_row,
                Int row_count) {
  const char* first = static_cast<const char*>(offsets) + first_row * element_size(index_dtype);
  return {index_dtype, row_count, row_count, first, nullptr, indices};
}

bool has_long_lines(const CompressedRows& pattern) {
  if (std::min(std::max(pattern.rows, pattern.columns), pattern.stored) <= longest_plain_sum)
    return false;
  const auto find =
      pattern.index_dtype == int32 ? find_longest_line<std::int32_t> : find_longest_line<Int>;
  return pattern.plans->get<LongestLine>(0, [&] { return find(pattern); }).length >
         longest_plain_sum;
}

bool repays_plan(const CompressedRows& pattern, Int vectors) {
  constexpr Int break_even = 12;
  std::atomic<Int>& done = *pattern.plans->get<UseCount>(0, [] { return UseCount(); }).vectors;
  return done.fetch_add(vectors) >= break_even;
}

}  // namespace sievegrad::detail::tuned
