#include "two_of_four_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/two_of_four_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// A strip reads two cache lines from each row of the values, which no prefetcher foresees.
constexpr Int rows_ahead = 6;

template <class T>
HWY_INLINE void prefetch_values(const GroupStrip& strip, Int row) {
  const char* values = strip.values.row(std::min(row + rows_ahead, strip.rows - 1));
  SIEVEGRAD_UNROLL
  for (std::size_t at = 0; at < group_block_rows / 2 * sizeof(T); at += 64)
    __builtin_prefetch(values + at);
}

/// The rows of a block that one row of the strip stores, group by group.
template <class T, int Vectors>
class GroupWalk {
 public:
  HWY_INLINE GroupWalk(const GroupStrip& strip, Int row)
      : group_(static_cast<const T*>(strip.block)) {
    static_assert(group_block_rows == 8 * sizeof bits_);
    const auto* bytes = row_of<std::uint8_t>(strip.positions, row);
    if (HWY_LIKELY(4 * strip.groups == group_block_rows)) {
      std::memcpy(&bits_, bytes, sizeof bits_);
    } else {
      for (Int i = 0; 2 * i < strip.groups; ++i) bits_ |= std::uint64_t{bytes[i]} << 8 * i;
    }
  }

  HWY_INLINE const T* first() const { return group_ + (bits_ & 3) * width; }
  HWY_INLINE const T* second() const { return group_ + (bits_ >> 2 & 3) * width; }
  HWY_INLINE void advance() {
    bits_ >>= 4;
    group_ += 4 * width;
  }

 private:
  static constexpr Int width = Vectors * lanes<T>;
  const T* group_;
  std::uint64_t bits_ = 0;
};

/// One row of sums, in registers. Narrow rows are held twice, since eight sums must be under way
/// to hide the latency of a multiply-add.
template <class T, int Vectors>
class RowSums {
 public:
  static constexpr int copies = Vectors < most_group_vectors ? 2 : 1;

  HWY_INLINE RowSums() {
    SIEVEGRAD_UNROLL
    for (int v = 0; v < copies * Vectors; ++v) sums_[v] = splat(T(0));
  }

  /// Neighbouring terms take turns at being `Odd`.
  template <bool Odd>
  HWY_INLINE void add(T value, const T* row) {
    asm("" : "+r"(row));  // One address register: Intel splits indexed multiply-adds.
    const Vec<T> factor = splat(value);
    constexpr int first = Odd ? (copies - 1) * Vectors : 0;
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums_[first + v] = hn::MulAdd(factor, load(row + v * lanes<T>), sums_[first + v]);
    }
  }

  HWY_INLINE void write(const GroupStrip& strip, Int row) const {
    T* out = static_cast<T*>(strip.own) + row * Vectors * lanes<T>;
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      Vec<T> sum = sums_[v];
      if constexpr (copies == 2) sum = hn::Add(sum, sums_[Vectors + v]);
      store(strip.accumulate ? hn::Add(sum, load(out + v * lanes<T>)) : sum, out + v * lanes<T>);
    }
  }

 private:
  Vec<T> sums_[copies * Vectors];
};

template <class T, int Vectors>
void sum_groups(const GroupStrip& shared_strip) {
  const GroupStrip strip = shared_strip;  // A copy, which the stores cannot change.
  for (Int i = 0; i < strip.rows; ++i) {
    prefetch_values<T>(strip, i);
    const T* values = row_of<T>(strip.values, i);
    GroupWalk<T, Vectors> walk(strip, i);
    RowSums<T, Vectors> sums;
    for (Int g = 0; g < strip.groups; ++g, walk.advance()) {
      sums.template add<false>(values[2 * g], walk.first());
      sums.template add<true>(values[2 * g + 1], walk.second());
    }
    sums.write(strip, i);
  }
}

template <class T, int Vectors>
void sum_columns(const GroupStrip& shared_strip) {
  const GroupStrip strip = shared_strip;
  const std::uint16_t* place = strip.places;
  // The rows of the values are far apart, and would crowd a few of the cache's sets.
  HWY_ALIGN T tile[group_block_rows * group_tile_entries];
  const auto row_at = [block = static_cast<const T*>(strip.block)](std::size_t at) {
    return block + at / group_tile_entries * Vectors * lanes<T>;
  };
  for (Int first = 0; first < 2 * strip.groups; first += group_tile_entries) {
    const Int entries = std::min(group_tile_entries, 2 * strip.groups - first);
    for (Int i = 0; i < strip.rows; ++i) {
      const T* values = row_of<T>(strip.values, i) + first;
      if (HWY_LIKELY(entries == group_tile_entries)) {
        std::memcpy(tile + i * group_tile_entries, values, sizeof(T) * group_tile_entries);
      } else {
        std::memcpy(tile + i * group_tile_entries, values, sizeof(T) * entries);
      }
    }
    for (Int j = 2 * first; j < 2 * (first + entries); ++j) {
      // The next tile, a little at a time: a burst would wait for room in the queue of misses.
      for (const Int i : {2 * (j - 2 * first), 2 * (j - 2 * first) + 1}) {
        __builtin_prefetch(row_of<T>(strip.values, std::min(i, strip.rows - 1)) + first + entries,
                           0, 2);
      }
      RowSums<T, Vectors> sums;
      const std::uint16_t* end = place + strip.counts[j];
      for (; RowSums<T, Vectors>::copies == 2 && end - place > 1; place += 2) {
        sums.template add<false>(tile[place[0]], row_at(place[0]));
        sums.template add<true>(tile[place[1]], row_at(place[1]));
      }
      for (; place != end; ++place) sums.template add<false>(tile[*place], row_at(*place));
      sums.write(strip, j);
    }
  }
}

template <class T, int Vectors>
void dot_groups(const GroupStrip& shared_strip) {
  const GroupStrip strip = shared_strip;
  // A vector of partial products for each entry, whose lanes are summed many at once.
  HWY_ALIGN T pending[group_block_rows / 2 * lanes<T>]{};
  for (Int i = 0; i < strip.rows; ++i) {
    prefetch_values<T>(strip, i);
    Vec<T> own[Vectors];
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      own[v] = load(static_cast<const T*>(strip.own) + (i * Vectors + v) * lanes<T>);
    }
    GroupWalk<T, Vectors> walk(strip, i);
    for (Int g = 0; g < strip.groups; ++g, walk.advance()) {
      const T* first = walk.first();
      const T* second = walk.second();
      asm("" : "+r"(first), "+r"(second));
      Vec<T> with_first = hn::Mul(own[0], load(first));
      Vec<T> with_second = hn::Mul(own[0], load(second));
      SIEVEGRAD_UNROLL
      for (int v = 1; v < Vectors; ++v) {
        with_first = hn::MulAdd(own[v], load(first + v * lanes<T>), with_first);
        with_second = hn::MulAdd(own[v], load(second + v * lanes<T>), with_second);
      }
      store(with_first, pending + 2 * g * lanes<T>);
      store(with_second, pending + (2 * g + 1) * lanes<T>);
    }
    T* out = row_of<T>(strip.values, i);
    for (Int k = 0; k < 2 * strip.groups; k += lanes<T>) {
      const Int room = 2 * strip.groups - k;
      const Vec<T> dots = sum_each(pending + k * lanes<T>);
      store_up_to(room, strip.accumulate ? hn::Add(load_up_to(room, out + k), dots) : dots,
                  out + k);
    }
  }
}

/// A vector of values spans two of x, from which shuffles pick the elements that it meets.
template <class T>
void multiply_vector(const TwoOfFour& rows, const void* all_values, const void* dense, void* out) {
  using Word = hwy::MakeUnsigned<T>;
  const Tag<T> d;
  const Vec<Word> lane = hn::Iota(Tag<Word>(), 0);
  const Vec<Word> shifts = hn::Add(lane, lane);
  const Vec<Word> group_starts = hn::And(shifts, splat(Word{lanes<T> - 4}));
  const auto* x = static_cast<const T*>(dense);
  const auto picked = [&](Int k, Word bits) {
    const auto at = hn::IndicesFromVec(
        d, hn::Or(group_starts, hn::And(hn::Shr(splat(bits), shifts), splat(Word{3}))));
    return hn::IfThenElse(hn::FirstN(d, lanes<T> / 2), hn::TableLookupLanes(load(x + 2 * k), at),
                          hn::TableLookupLanes(load(x + 2 * k + lanes<T>), at));
  };
  const Int count = rows.entries_per_row();
  for (Int i = 0; i < rows.rows; ++i) {
    const T* values = static_cast<const T*>(all_values) + i * count;
    const std::uint8_t* positions = rows.positions + i * rows.pitch();
    Vec<T> sum = splat(T(0));
    Vec<T> other_sum = sum;
    Int k = 0;
    for (; k + lanes<T> <= count; k += lanes<T>) {
      Word bits = 0;
      std::memcpy(&bits, positions + (k >> 2), lanes<T> / 4);
      sum = std::exchange(other_sum, hn::MulAdd(load(values + k), picked(k, bits), sum));
    }
    if (k < count) {
      Word bits = 0;
      for (Int at = k; at < count; at += 4) bits |= Word{positions[at / 4]} << 2 * (at - k);
      sum = hn::MulAdd(load_up_to(count - k, values + k), picked(k, bits), sum);
    }
    static_cast<T*>(out)[i] = hn::GetLane(hn::SumOfLanes(d, hn::Add(sum, other_sum)));
  }
}

template <class T>
void row_epilogue(void* sums, Int rows, Int width, const void* alpha, const void* bias) {
  for (Int i = 0; i < rows; ++i) {
    T* row = static_cast<T*>(sums) + i * width;
    const T scale = alpha == nullptr ? 1 : static_cast<const T*>(alpha)[i];
    const T shift = bias == nullptr ? 0 : static_cast<const T*>(bias)[i];
    for (Int j = 0; j < width; ++j) row[j] = scale * row[j] + shift;
  }
}

template <class T, int Vectors = 1>
GroupLoop narrowest(GroupResult result, Int vectors) {
  if constexpr (Vectors < most_group_vectors) {
    if (vectors > Vectors) return narrowest<T, (Vectors + 2) / 2 * 2>(result, vectors);
  }
  return {result == GroupResult::Sums   ? sum_groups<T, Vectors>
          : result == GroupResult::Dots ? dot_groups<T, Vectors>
                                        : sum_columns<T, Vectors>,
          Vectors};
}

GroupLoop find_group_loop(GroupResult result, DType dtype, Int vectors) {
  return dtype == float32 ? narrowest<float>(result, vectors) : narrowest<double>(result, vectors);
}

template <class T>
GroupVectorLoop vector_loop_for() {
  if constexpr (lanes<T> >= 4) return multiply_vector<T>;
  return nullptr;
}

GroupVectorLoop find_vector_loop(DType dtype) {
  return dtype == float32 ? vector_loop_for<float>() : vector_loop_for<double>();
}

/// int32 is scaled and shifted without a sign, so that it wraps.
RowEpilogueLoop find_epilogue(DType dtype) {
  return dtype == float32   ? row_epilogue<float>
         : dtype == float64 ? row_epilogue<double>
                            : row_epilogue<std::uint32_t>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

GroupLoop group_loop(GroupResult result, DType dtype, Int vectors) {
  return SIEVEGRAD_CHOSEN(find_group_loop)(result, dtype, vectors);
}

GroupVectorLoop group_vector_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_vector_loop)(dtype); }

RowEpilogueLoop row_epilogue_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_epilogue)(dtype); }

}  // namespace sievegrad::detail::tuned
#endif
