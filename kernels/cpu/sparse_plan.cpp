#include "sparse_plan.h"

#include <atomic>
#include <cstring>
#include <numeric>

#include "parallel.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

template <class Index>
Index* allocate(HostBuffer<char>& buffer, Int count) {
  buffer = HostBuffer<char>(count * static_cast<Int>(sizeof(Index)));
  return reinterpret_cast<Index*>(buffer.data());
}

/// Compressed rows, with each entry's position in the pattern unless that is its own.
template <class Index>
struct Rows {
  Int count;
  Int columns;
  const Index* offsets;
  const Index* indices;
  const Index* sources = nullptr;
};

/// A counting sort by column. Returns a view of the plan.
template <class Index>
Rows<Index> transpose(const Rows<Index>& in, SparsePlan& plan) {
  const Int stored = in.offsets[in.count];
  auto* offsets = allocate<Index>(plan.offsets, in.columns + 2);
  auto* indices = allocate<Index>(plan.indices, stored);
  auto* sources = allocate<Index>(plan.sources, stored);
  auto* places = allocate<Index>(plan.places, stored);
  // Shifted by one, the cursors end as the offsets.
  Index* cursors = offsets + 1;
  std::fill_n(offsets, in.columns + 2, 0);
  for (Int k = 0; k < stored; ++k) ++cursors[in.indices[k] + 1];
  std::partial_sum(offsets, offsets + in.columns + 2, offsets);
  for (Int row = 0; row < in.count; ++row) {
    for (Index k = in.offsets[row], end = in.offsets[row + 1]; k < end; ++k) {
      const Index place = places[k] = cursors[in.indices[k]]++;
      indices[place] = static_cast<Index>(row);
      sources[place] = k;
    }
  }
  return {in.columns, in.count, offsets, indices, sources};
}

/// Splits each strip's rows at the edges of blocks. Within a tile the runs go by length, which lets
/// the processor predict where each one ends.
template <class Index>
class Tiler {
 public:
  Tiler(const Rows<Index>& in, Tiling tiling, SparsePlan& plan)
      : in_(in), tiling_(tiling), plan_(plan) {
    const Int stored = in.offsets[in.count];
    const Int strips = ceil_div(in.count, tiling.strip_rows);
    plan.strip_rows = tiling.strip_rows;
    plan.strip_slots = tiling.strip_rows * ceil_div(in.columns, tiling.block_columns) + 1;
    plan.run_counts.resize(strips);
    offsets_ = allocate<Index>(plan.offsets, strips * plan.strip_slots);
    rows_ = allocate<Index>(plan.rows, strips * plan.strip_slots);
    indices_ = allocate<Index>(plan.indices, stored);
    sources_ = allocate<Index>(plan.sources, plan.transposed ? stored : strips * plan.strip_slots);
    places_ = allocate<Index>(plan.places, plan.transposed ? stored : 0);
  }

  void tile_strip(Int strip) const {
    const Int first_row = strip * tiling_.strip_rows;
    const Int height = std::min(tiling_.strip_rows, in_.count - first_row);
    const Index* ends = in_.offsets + first_row + 1;
    std::vector<Index> starts(ends - 1, ends - 1 + height);
    std::vector<Index> lengths(height);
    std::vector<Index> by_length(height);
    Index* offsets = offsets_ + strip * plan_.strip_slots;
    Index* rows = rows_ + strip * plan_.strip_slots;
    Index place = starts[0];
    Int runs = 0;
    for (Int block = 0; block < in_.columns; block += tiling_.block_columns) {
      for (Int row = 0; row < height; ++row) {
        Index k = starts[row];
        while (k < ends[row] && in_.indices[k] < block + tiling_.block_columns) ++k;
        lengths[row] = k - starts[row];
      }
      sort_rows(lengths, by_length);
      for (const Index row : by_length) {
        // The first tile has a run for every row, since that run starts the row's sum.
        if (lengths[row] == 0 && block > 0) continue;
        if (!plan_.transposed) sources_[strip * plan_.strip_slots + runs] = starts[row];
        offsets[runs] = place;
        rows[runs++] = row;
        for (Index k = starts[row], end = k + lengths[row]; k < end; ++k) place_entry(k, place++);
        starts[row] += lengths[row];
      }
    }
    offsets[runs] = place;
    plan_.run_counts[strip] = runs;
  }

 private:
  static void sort_rows(const std::vector<Index>& lengths, std::vector<Index>& order) {
    constexpr Index longest = 127;  // Beyond this, one wrong guess a run no longer matters.
    std::array<Index, longest + 2> cursors{};
    for (const Index length : lengths) ++cursors[std::min(length, longest) + 1];
    std::partial_sum(cursors.begin(), cursors.end(), cursors.begin());
    for (Index row = 0; row < std::ssize(lengths); ++row) {
      order[cursors[std::min(lengths[row], longest)]++] = row;
    }
  }

  void place_entry(Index k, Index place) const {
    indices_[place] = in_.indices[k];
    if (!plan_.transposed) return;
    sources_[place] = in_.sources[k];
    places_[in_.sources[k]] = place;
  }

  Rows<Index> in_;
  Tiling tiling_;
  SparsePlan& plan_;
  Index* offsets_;
  Index* rows_;
  Index* indices_;
  Index* sources_;
  Index* places_;
};

template <class Index>
SparsePlan build_plan(const CompressedRows& pattern, bool transposed, Tiling tiling) {
  Rows<Index> rows{pattern.rows, pattern.columns, static_cast<const Index*>(pattern.offsets),
                   static_cast<const Index*>(pattern.indices)};
  SparsePlan untiled{pattern.index_dtype, transposed};
  if (transposed) rows = transpose(rows, untiled);
  if (tiling.strip_rows == 0) return untiled;
  // A very long row is summed in pieces. Splitting it elsewhere too would change its rounding.
  for (Int row = 0; row < rows.count; ++row) {
    if (rows.offsets[row + 1] - rows.offsets[row] > longest_plain_sum) {
      tiling.block_columns = rows.columns;
    }
  }
  SparsePlan plan{pattern.index_dtype, transposed};
  const Tiler<Index> tiler(rows, tiling, plan);
  parallel_for(threads_for(8 * pattern.stored), std::ssize(plan.run_counts),
               [&](Int strip, int) { tiler.tile_strip(strip); });
  return plan;
}

/// Elements move as integers, which more of the processor's ports can store.
template <Int Size, class Index>
void permute(const void* in, const HostBuffer<char>& order, bool tiled, void* out) {
  const Int count = order.size() / sizeof(Index);
  // Within tiles, each cache line is soon used again, and prefetching only adds work.
  const bool from_memory = !tiled && order.size() > 2 * cache_sizes().level2;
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

/// Unless the plan is transposed, a run's entries are adjacent in the pattern too.
template <class Index>
void copy_runs(const SparsePlan& plan, bool to_plan, const char* in, Int size, char* out) {
  const auto* sources = reinterpret_cast<const Index*>(plan.sources.data());
  const int threads = threads_for(plan.indices.size() / sizeof(Index) * 2);
  parallel_for(threads, std::ssize(plan.run_counts), [&](Int strip, int) {
    const Runs runs = plan.runs(strip * plan.strip_rows, 0);
    const auto* offsets = static_cast<const Index*>(runs.offsets);
    for (Int run = 0; run < runs.count; ++run) {
      const Int place = offsets[run];
      const Int length = offsets[run + 1] - place;
      const Int source = sources[strip * plan.strip_slots + run];
      std::memcpy(out + (to_plan ? place : source) * size, in + (to_plan ? source : place) * size,
                  length * size);
    }
  });
}

template <class Index>
void reorder(const SparsePlan& plan, bool to_plan, const void* in, Int size, void* out) {
  if (!plan.transposed) {
    return copy_runs<Index>(plan, to_plan, static_cast<const char*>(in), size,
                            static_cast<char*>(out));
  }
  (size == 4 ? permute<4, Index> : permute<8, Index>)(in, to_plan ? plan.sources : plan.places,
                                                      plan.strip_rows > 0, out);
}

struct UseCount {
  std::unique_ptr<std::atomic<Int>> calls = std::make_unique<std::atomic<Int>>(0);
};

}  // namespace

Runs whole_rows(DType index_dtype, const void* offsets, const void* indices, Int first_row,
                Int row_count) {
  const char* first = static_cast<const char*>(offsets) + first_row * element_size(index_dtype);
  return {index_dtype, row_count, row_count, first, nullptr, indices};
}

Runs SparsePlan::runs(Int first_row, Int row_count) const {
  if (strip_rows == 0)
    return whole_rows(index_dtype, offsets.data(), indices.data(), first_row, row_count);
  const Int strip = first_row / strip_rows;
  const Int skip = strip * strip_slots * element_size(index_dtype);
  return {index_dtype,           run_counts[strip],  row_count,
          offsets.data() + skip, rows.data() + skip, indices.data()};
}

const void* SparsePlan::run_sources(Int first_row) const {
  return sources.data() + first_row / strip_rows * strip_slots * element_size(index_dtype);
}

void SparsePlan::from_pattern_order(const void* in, Int size, void* out) const {
  (index_dtype == int32 ? reorder<std::int32_t> : reorder<Int>)(*this, true, in, size, out);
}

void SparsePlan::to_pattern_order(const void* in, Int size, void* out) const {
  (index_dtype == int32 ? reorder<std::int32_t> : reorder<Int>)(*this, false, in, size, out);
}

const SparsePlan& plan_for(const CompressedRows& pattern, bool transposed, Tiling tiling) {
  const Int variant = (tiling.block_columns << 24 | tiling.strip_rows) << 1 | Int{transposed};
  return pattern.plans->get<SparsePlan>(variant, [&] {
    return pattern.index_dtype == int32 ? build_plan<std::int32_t>(pattern, transposed, tiling)
                                        : build_plan<Int>(pattern, transposed, tiling);
  });
}

/// Narrow blocks keep gathered rows in the first-level cache, but cut the runs short, and each run
/// reloads its sums. So blocks widen until runs are long, as far as the second-level cache goes.
Tiling choose_tiling(Int rows, Int columns, Int stored, Int pitch, int threads) {
  constexpr Int long_run = 16;
  constexpr Int shortest_run = 4;
  const Int per_row = stored / rows;
  const Int most = ceil_div(columns * pitch, cache_sizes().level1 * 7 / 8);
  const Int fewest = ceil_div(columns * pitch, cache_sizes().level2 / 2);
  const Int blocks = std::max(fewest, std::min(most, (per_row + long_run / 2) / long_run));
  if (blocks > 1 && per_row < shortest_run * blocks) return {};
  // Each strip reads the whole panel, so strips grow while their own dense rows fit the cache.
  const Int height = std::clamp(cache_sizes().level2 / (8 * std::max<Int>(pitch, 256)),
                                usual_strip_rows, 2 * usual_strip_rows);
  const Int strips = round_up(std::max<Int>(ceil_div(rows, height), 2), threads);
  return {round_up(ceil_div(rows, strips), 16), ceil_div(columns, blocks)};
}

bool is_reused(const CompressedRows& pattern) {
  return (*pattern.plans->get<UseCount>(0, [] { return UseCount(); }).calls)++ > 0;
}

}  // namespace sievegrad::detail::tuned
