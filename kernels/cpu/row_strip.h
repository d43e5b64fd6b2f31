#pragma once

// Products with a few rows of a pattern at a time, for kernels that do several things to the
// entries while those are in a cache.

#include <sievegrad/core/detail/geometry.h>

#include "matrix.h"
#include "parallel.h"
#include "processor.h"
#include "sparse_plan.h"

namespace sievegrad::detail::tuned {

/// An array of [items, rows, width] as the strip loops need it: in its accumulation dtype, with
/// rows that zeros fill up to whole vectors. It is the array's own memory where that will do.
class Dense {
 public:
  enum Use : bool { Read, Write };

  Dense(const View& array, Use use) : array_(array), padded_(array) {
    padded_.dtype = accumulation_dtype(array.dtype);
    padded_.shape[2] =
        round_up(std::max<Int>(array.shape[2], 1), register_budget(padded_.dtype).lanes);
    pitch_ = padded_.shape[2] * element_size(padded_.dtype);
    if (padded_.dtype == array.dtype && padded_.shape == array.shape) return;
    scratch_ = HostBuffer<char>(array.shape[0] * item_bytes());
    padded_.data = scratch_.data();
    padded_.strides = contiguous_strides(padded_.shape);
    if (use == Write || padded_.numel() == 0) return;
    if (padded_.shape != array.shape) cpu_backend().fill(0, padded_);
    if (array.numel() > 0) cpu_backend().copy(array, unpadded());
  }

  Int pitch() const { return pitch_; }
  Int item_bytes() const { return array_.shape[1] * pitch_; }
  Panel panel(Int item, Int row, Int byte) const {
    return {padded_.as<char>() + item * item_bytes() + row * pitch_ + byte, pitch_};
  }
  /// Moves what the loops wrote into the array.
  void store() const {
    if (scratch_.size() > 0 && array_.numel() > 0) cpu_backend().copy(unpadded(), array_);
  }

 private:
  View unpadded() const { return {padded_.data, padded_.dtype, array_.shape, padded_.strides}; }

  View array_;
  View padded_;
  Int pitch_;
  HostBuffer<char> scratch_;
};

/// Bytes in a row of a strip loop's panel, at most.
inline constexpr Int widest_panel = 256;

/// One thread's current rows, for one item. Entries count from the strip's first.
template <class T, class Index>
class RowStrip {
 public:
  explicit RowStrip(Int most_entries)
      : weights_(most_entries),
        slopes_(most_entries),
        tiled_values_(most_entries),
        tiled_indices_(most_entries) {}

  /// `block` is how many gathered rows fit the first-level cache.
  void move_to(Int new_item, Int begin, Int end, const Index* all_offsets, const Index* all_indices,
               Int block) {
    item = new_item;
    first_row_ = begin;
    first_entry = all_offsets[begin];
    entries = all_offsets[end] - first_entry;
    indices = all_indices + first_entry;
    offsets_.assign(all_offsets + begin, all_offsets + end + 1);
    for (Index& offset : offsets_) offset -= static_cast<Index>(first_entry);
    tile(block);
  }

  // Scratch space, with a number for each entry.
  T* weights() const { return weights_.data(); }
  T* slopes() const { return slopes_.data(); }

  /// out[k] = dot(own[i], gathered[j]) for entry k at (i, j).
  void dots(const Dense& own, const Dense& gathered, T* out) const {
    run(StripResult::Dots, gathered, [&](Strip& strip, Int byte) {
      strip.own = own.panel(item, first_row_, byte);
      strip.dots = is_tiled() ? tiled_values_.data() : out;
      strip.add_to_dots = byte > 0;
    });
    for (std::size_t r = 0; r < sources_.size(); ++r) {
      std::copy(tiled_values_.data() + runs_[r], tiled_values_.data() + runs_[r + 1],
                out + sources_[r]);
    }
  }

  /// out[i] = the sum of values[k] gathered[j].
  void sums(const T* values, const Dense& gathered, const Dense& out) const {
    to_tiles(values, tiled_values_.data());
    run(StripResult::Sums, gathered, [&](Strip& strip, Int byte) {
      strip.values = is_tiled() ? tiled_values_.data() : values;
      strip.sums = out.panel(item, first_row_, byte);
    });
  }

  /// Calls `body(row, begin, end)` for each row with entries.
  template <class Body>
  void for_each_row(const Body& body) const {
    for (Int i = 0; i < rows(); ++i) {
      if (offsets_[i] < offsets_[i + 1])
        body(first_row_ + i, Int{offsets_[i]}, Int{offsets_[i + 1]});
    }
  }

  Int item = 0;
  Int first_entry = 0;
  Int entries = 0;
  const Index* indices = nullptr;

 private:
  Int rows() const { return std::ssize(offsets_) - 1; }
  bool is_tiled() const { return !sources_.empty(); }

  /// Where the rows share their columns, as in a window, takes them a block of columns at a time.
  /// Each row's sum keeps its order.
  void tile(Int block) {
    constexpr Int least_reuse = 3;
    sources_.clear();
    Int low = INT64_MAX;
    Int high = 0;
    Int longest = 0;
    for_each_row([&](Int, Int begin, Int end) {
      low = std::min<Int>(low, indices[begin]);
      high = std::max(high, indices[end - 1] + Int{1});
      longest = std::max(longest, end - begin);
    });
    has_long_row_ = longest > longest_plain_sum;
    if (has_long_row_ || high - low <= block || entries < least_reuse * (high - low)) return;
    std::vector<Index> next(offsets_);
    runs_.assign(1, 0);
    run_rows_.clear();
    for (Int first = low; first < high; first += block) {
      for (Index i = 0; i < rows(); ++i) {
        const auto end = static_cast<Index>(
            std::lower_bound(indices + next[i], indices + offsets_[i + 1], first + block) -
            indices);
        if (end == next[i] && first > low) continue;  // The first runs start the rows' sums.
        sources_.push_back(next[i]);
        run_rows_.push_back(i);
        runs_.push_back(runs_.back() + (end - next[i]));
        next[i] = end;
      }
    }
    to_tiles(indices, tiled_indices_.data());
    for (Int k = 0; k < entries; ++k) tiled_indices_[k] -= static_cast<Index>(low);
    low_ = low;
    span_ = high - low;
    if (packed_.size() < span_ * widest_panel) packed_ = HostBuffer<char>(2 * span_ * widest_panel);
  }

  template <class Element>
  void to_tiles(const Element* in, Element* out) const {
    for (std::size_t r = 0; r < sources_.size(); ++r) {
      std::copy_n(in + sources_[r], runs_[r + 1] - runs_[r], out + runs_[r]);
    }
  }

  /// The rows that the tiles use, from `whole`. NumPy's arrays start within a cache line, and loads
  /// that straddle two take twice as long, so those are copied.
  Panel tiled_rows(Panel whole, Int bytes) const {
    const Panel used{whole.row(low_), whole.pitch};
    if (whole.pitch == bytes && reinterpret_cast<std::uintptr_t>(whole.data) % cache_line == 0)
      return used;
    const Panel copy{packed_.data(), bytes};
    copy_matrix({used.data, span_, bytes, used.pitch, 1, 1},
                {copy.data, span_, bytes, bytes, 1, 1});
    return copy;
  }

  template <class Complete>
  void run(StripResult result, const Dense& gathered, const Complete& complete) const {
    const RegisterBudget budget = register_budget(dtype_of<T>);
    const Int vector = budget.lanes * Int{sizeof(T)};
    const Int widest = vector * budget.strip_vectors;
    constexpr Int long_row = 32;  // Longer rows mostly meet the keys that their neighbours met.
    const bool prefetches =
        !is_tiled() && entries < long_row * rows() && gathered.item_bytes() > cache_sizes().level2;
    const bool compact =
        gathered.pitch() <= widest && dtype_of<Index> == int32 && !prefetches && !has_long_row_;
    const Runs runs = is_tiled()
                          ? Runs{dtype_of<Index>, std::ssize(sources_), rows(),
                                 runs_.data(),    run_rows_.data(),     tiled_indices_.data()}
                          : whole_rows(dtype_of<Index>, offsets_.data(), indices, 0, rows());
    for (Int byte = 0; byte < gathered.pitch(); byte += widest) {
      Strip strip{.runs = runs,
                  .gathered = gathered.panel(item, 0, byte),
                  .prefetch_below = prefetches ? entries : 0};
      complete(strip, byte);
      const Int vectors = std::min(widest, gathered.pitch() - byte) / vector;
      if (is_tiled()) strip.gathered = tiled_rows(strip.gathered, vectors * vector);
      strip_loop({result, word_of(dtype_of<T>), vectors, compact})(strip);
    }
  }

  Int first_row_ = 0;
  bool has_long_row_ = false;
  std::vector<Index> offsets_;
  HostBuffer<T> weights_;
  HostBuffer<T> slopes_;
  // For each run of the tiles: where it lies in their order, its row, and where in the rows' order.
  std::vector<Index> runs_;
  std::vector<Index> run_rows_;
  std::vector<Index> sources_;
  HostBuffer<T> tiled_values_;
  HostBuffer<Index> tiled_indices_;  ///< From `low_`, the first of the `span_` columns in use.
  Int low_ = 0;
  Int span_ = 0;
  HostBuffer<char> packed_;
};

/// Calls `body(strip)` for every strip of every item, in parallel. `pitch` is that of the widest
/// operand that will be gathered.
template <class T, class Index, class Body>
void for_each_strip(Int items, Int rows, const void* all_offsets, const void* indices, Int pitch,
                    const Body& body) {
  constexpr Int usual_entries = 16384;
  constexpr Int tallest = 128;
  const auto* offsets = static_cast<const Index*>(all_offsets);
  std::vector<Int> starts{0};
  Int most_entries = 1;
  for (Int row = 1; row <= rows; ++row) {
    const Int entries = offsets[row] - offsets[starts.back()];
    if (row < rows && entries < usual_entries && row - starts.back() < tallest) continue;
    most_entries = std::max(most_entries, entries);
    starts.push_back(row);
  }
  const Int strips = std::ssize(starts) - 1;
  const int threads = threads_for(16 * items * (rows + offsets[rows]));
  const Int block = cache_sizes().level1 * 3 / 4 / std::min(pitch, widest_panel);
  std::vector<RowStrip<T, Index>> own;
  own.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) own.emplace_back(most_entries);
  parallel_for(threads, items * strips, [&](Int task, int thread) {
    own[thread].move_to(task / strips, starts[task % strips], starts[task % strips + 1], offsets,
                        static_cast<const Index*>(indices), block);
    body(own[thread]);
  });
}

}  // namespace sievegrad::detail::tuned
