#include "band_plans.h"

#include <sievegrad/core/detail/counting_sort.h>
#include <sievegrad/kernels/detail/host_types.h>

#include "parallel.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

/// Building a plan takes as long as this many simple elements for each entry.
constexpr Int planning_cost = 16;

/// The numbers of the runs, the longest first: a counting sort.
std::vector<int> by_length(const std::vector<int>& lengths) {
  const int longest = std::ranges::max(lengths);
  std::vector<int> offsets(longest + 2);
  std::vector<int> order(lengths.size());
  int* cursors = counting_sort_cursors(std::span(offsets), lengths,
                                       [&](int length) { return longest - length; });
  for (int i = 0; i < std::ssize(lengths); ++i) order[cursors[longest - lengths[i]]++] = i;
  return order;
}

/// Builds one tile of a SlotPlan.
template <class Index>
class SlotTiler {
 public:
  SlotTiler(const CompressedRows& pattern, const SlotPlan& plan, Int index)
      : indices_(static_cast<const Index*>(pattern.indices)), transposed_(plan.transposed) {
    const Int height = transposed_ ? plan.band_rows : plan.block_rows;
    const Int width = transposed_ ? plan.block_rows : plan.band_rows;
    const Int across = transposed_ ? plan.blocks : plan.bands;
    const Int top = index / across * height;
    left_ = index % across * width;
    starts_sums_ = (transposed_ ? top : left_) == 0;
    const auto* offsets = static_cast<const Index*>(pattern.offsets);
    for (Int row = top; row < std::min(top + height, pattern.rows); ++row) {
      const Index* first = indices_ + offsets[row];
      const Index* last = indices_ + offsets[row + 1];
      if (left_ > 0) first = std::lower_bound(first, last, left_);
      if (left_ + width < pattern.columns) last = std::lower_bound(first, last, left_ + width);
      rows_.push_back({first - indices_, last - first});
    }
    summed_ = transposed_ ? std::min(width, pattern.columns - left_) : std::ssize(rows_);
  }

  Int entries() const {
    return std::transform_reduce(rows_.begin(), rows_.end(), Int{0}, std::plus(),
                                 [](const SlotPlan::Segment& row) { return row.length; });
  }

  /// False if the tile has more slots than 16 bits can number.
  bool build(Int group_size, Int pitch, SlotPlan::Tile& tile) const {
    const Int count = entries();
    if (count > UINT16_MAX) return false;
    if (count == 0 && !starts_sums_) {
      tile.offsets = HostBuffer<RowOffset>(spare_slots);
      return true;
    }
    std::vector<int> lengths(summed_);
    for_each_entry([&](Int run, Int /*gathered*/) { ++lengths[run]; });
    const std::vector<int> order = by_length(lengths);
    std::vector<int> cursors(summed_);
    Int slots = spare_slots;
    // The first tile has a run for every row, since that run starts the row's sum.
    for (Int i = 0; i < summed_ && (starts_sums_ || lengths[order[i]] > 0); i += group_size) {
      SlotGroup& group = tile.groups.emplace_back();
      group.rows.fill(order[i]);
      for (Int r = 0; r < std::min(group_size, summed_ - i); ++r) {
        group.rows[r] = order[i + r];
        cursors[order[i + r]] = static_cast<int>(slots + r);
      }
      group.slots = lengths[order[i]] * group_size;
      slots += round_up(group.slots, 4);
    }
    if (slots > UINT16_MAX + 1) return false;
    tile.offsets = HostBuffer<RowOffset>(slots);
    tile.places = HostBuffer<std::uint16_t>(count);
    std::ranges::fill(tile.offsets, 0);
    for_each_entry([offsets = tile.offsets.data(), place = tile.places.data(),
                    cursor = cursors.data(), step = static_cast<int>(group_size),
                    unit = pitch / offset_unit](Int run, Int gathered) mutable {
      const int slot = std::exchange(cursor[run], cursor[run] + step);
      offsets[slot] = (1 + gathered) * unit;
      *place++ = slot;
    });
    for (Int slot = spare_slots; slot < slots; ++slot) {
      if (tile.offsets[slot] == 0) tile.padding.push_back(slot);
    }
    for (const SlotPlan::Segment& row : rows_) {
      std::vector<SlotPlan::Segment>& segments = tile.segments;
      if (!segments.empty() && segments.back().start + segments.back().length == row.start) {
        segments.back().length += row.length;
      } else if (row.length > 0) {
        segments.push_back(row);
      }
    }
    return true;
  }

 private:
  /// Calls `visit(summed row, gathered row)` in the pattern's order. Both count within the tile.
  template <class Visit>
  void for_each_entry(Visit visit) const {
    for (Int row = 0; row < std::ssize(rows_); ++row) {
      for (const Index column : std::span(indices_ + rows_[row].start, rows_[row].length)) {
        transposed_ ? visit(column - left_, row) : visit(row, column - left_);
      }
    }
  }

  const Index* indices_;
  bool transposed_;
  bool starts_sums_;
  Int left_;
  Int summed_;
  std::vector<SlotPlan::Segment> rows_;
};

/// False if a tile has too many slots.
bool build_tiles(const CompressedRows& pattern, Int pitch, Int group_size, SlotPlan& plan) {
  plan.bands = ceil_div(plan.transposed ? pattern.rows : pattern.columns, plan.band_rows);
  plan.tiles = std::vector<SlotPlan::Tile>(plan.blocks * plan.bands);
  std::atomic<bool> fit = true;
  with_index_type(pattern.index_dtype, [&]<class Index>(Index) {
    parallel_for(
        threads_for(planning_cost * pattern.stored), std::ssize(plan.tiles), [&](Int i, int) {
          if (fit && !SlotTiler<Index>(pattern, plan, i).build(group_size, pitch, plan.tiles[i]))
            fit = false;
        });
  });
  return fit;
}

void move_entries(const SlotPlan::Tile& tile, bool to_slots, void* entries, DType dtype,
                  void* slots) {
  const Int size = element_size(dtype);
  const PlaceLoop loop = place_loop(size, to_slots);
  const std::uint16_t* places = tile.places.data();
  for (const auto& [start, length] : tile.segments) {
    loop(static_cast<char*>(entries) + start * size, places, length, slots);
    places += length;
  }
}

}  // namespace

/// A tile's gathered rows should fit the first-level cache. But each run loads and stores its sums,
/// so tiles grow until their runs are long, as far as the second-level cache and the offsets allow.
Int gathered_per_tile(const CompressedRows& pattern, Int pitch) {
  // The runs of a group share its mispredicted end, so smaller groups need longer runs.
  const double long_run = 68.0 / static_cast<double>(group_sizes(band_vectors).row_runs);
  const double density = static_cast<double>(pattern.stored) / pattern.rows / pattern.columns;
  const Int most = std::min<Int>(cache_sizes().level2 * 3 / 8, 384 << 10) / pitch;
  const Int fewest = (32 << 10) / pitch;
  const double rows = std::min<double>(std::max<double>(long_run / density, fewest), most);
  return round_up(static_cast<Int>(rows), 16);
}

template <class Index>
void RowPlan::build_band(const CompressedRows& pattern, Int index, Int group_size) {
  const Int rows = std::min(band_rows, pattern.rows - index * band_rows);
  const auto* offsets = static_cast<const Index*>(pattern.offsets) + index * band_rows;
  const auto* indices = static_cast<const Index*>(pattern.indices);
  Band& band = bands_[index];
  band.first_entry = offsets[0];
  RowOffset* out = offsets_.data() + band.first_entry;
  const Int unit = pitch_ / offset_unit;
  std::vector<int> starts(offsets, offsets + rows);
  std::vector<int> lengths(rows);
  for (Int left = 0; left < pattern.columns; left += block_columns_) {
    for (Int row = 0; row < rows; ++row) {
      const Index* first = indices + (starts[row] += lengths[row]);
      const Index* last = std::min(indices + offsets[row + 1], first + block_columns_);
      // A binary search would mispredict at every step, and runs are short.
      last = std::find_if(first, last, [&](Index j) { return j >= left + block_columns_; });
      lengths[row] = static_cast<int>(last - first);
    }
    const std::vector<int> order = by_length(lengths);
    // The first block has a run for every row, since that run starts the row's sum.
    for (Int i = 0; i < rows && (left == 0 || lengths[order[i]] > 0); i += group_size) {
      for (Int r = i; r < i + group_size; ++r) {
        const int row = order[r < rows ? r : i];
        band.runs.push_back({starts[row], static_cast<std::uint16_t>(row),
                             static_cast<std::uint16_t>(r < rows ? lengths[row] : 0)});
      }
      const RowRun* group = &band.runs.back() + 1 - group_size;
      for (Int live = group_size, done = 0; live > 0; done = group[--live].length) {
        const Int length = group[live - 1].length - done;
        for (Int r = 0; r < live; ++r) {
          const Index* columns = indices + group[r].start + done;
          for (Int k = 0; k < length; ++k) out[k * live + r] = (columns[k] - left) * unit;
        }
        out += length * live;
      }
    }
    band.block_ends.push_back(std::ssize(band.runs));
  }
  band.runs.resize(band.runs.size() + group_size);
}

const RowPlan& RowPlan::of(const CompressedRows& pattern, Int pitch, Int vectors) {
  const Int group_size = group_sizes(vectors).row_runs;
  const Int blocks = ceil_div(pattern.columns, gathered_per_tile(pattern, pitch));
  // Each band reads all the gathered rows again, unless one block of them stays in the cache.
  const Int band_rows =
      std::min<Int>(blocks == 1 ? 128 : 512, round_up(ceil_div(pattern.rows, 2), 16));
  return pattern.plans->get<RowPlan>(pitch * 8 + group_size, [&] {
    RowPlan plan;
    plan.band_rows = band_rows;
    plan.pitch_ = pitch;
    plan.block_columns_ = ceil_div(pattern.columns, blocks);
    plan.bands_.resize(ceil_div(pattern.rows, band_rows));
    plan.offsets_ = HostBuffer<RowOffset>(pattern.stored + 3);
    with_index_type(pattern.index_dtype, [&]<class Index>(Index) {
      parallel_for(threads_for(planning_cost * pattern.stored), plan.bands(),
                   [&](Int band, int) { plan.build_band<Index>(pattern, band, group_size); });
    });
    return plan;
  });
}

RowBand RowPlan::band(Int index, const void* values, const char* gathered, const void* bias,
                      Panel sums) const {
  const Band& own = bands_[index];
  return {own.runs.data(),
          own.block_ends,
          offsets_.data() + own.first_entry,
          values,
          gathered,
          block_columns_ * pitch_,
          bias,
          sums};
}

const SlotPlan& SlotPlan::of(const CompressedRows& pattern, bool transposed, Int block_rows,
                             Int pitch, Int vectors) {
  const Int group_size = group_sizes(vectors).slot_runs;
  const Int variant = ((block_rows << 16 | pitch) << 3 | group_size) << 1 | Int{transposed};
  return pattern.plans->get<SlotPlan>(variant, [&] {
    SlotPlan plan;
    plan.transposed = transposed;
    plan.block_rows = block_rows;
    plan.blocks = ceil_div(transposed ? pattern.columns : pattern.rows, block_rows);
    plan.band_rows =
        std::min(gathered_per_tile(pattern, pitch), transposed ? pattern.rows : pattern.columns);
    // Bands of one row fit, since a run then takes at most four slots.
    while (!build_tiles(pattern, pitch, group_size, plan)) {
      const Int fewer = plan.band_rows * 7 / 8;
      plan.band_rows = fewer < 16 ? fewer : fewer / 16 * 16;
    }
    for (Tile& tile : plan.tiles) {
      tile.first_slot = std::exchange(plan.slots, plan.slots + round_up(tile.offsets.size(), 16));
      plan.most_tile_slots = std::max(plan.most_tile_slots, plan.slots - tile.first_slot);
    }
    return plan;
  });
}

void SlotPlan::Tile::fill_slots(const void* values, DType dtype, void* slots) const {
  with_floating_type(dtype, [&]<class T>(T) {
    for (const Int slot : padding) static_cast<T*>(slots)[slot] = T(-0.0);
  });
  move_entries(*this, true, const_cast<void*>(values), dtype, slots);
}

void SlotPlan::Tile::empty_slots(void* slots, DType dtype, void* values) const {
  move_entries(*this, false, values, dtype, slots);
}

}  // namespace sievegrad::detail::tuned
