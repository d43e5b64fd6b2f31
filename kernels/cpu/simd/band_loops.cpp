// These loops are bound by loads, and a load costs the same whatever its size. So one load brings
// four offsets, and one four values. Several runs are summed at once, which keeps enough
// independent multiply-adds in flight and shares each mispredicted end among them.

#include "band_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/band_loops.cpp"
#include <hwy/foreach_target.h>

#include "words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

constexpr int row_runs = has_32_registers ? 4 : 2;
/// Each run holds a row of `own` beside its sums.
constexpr int slot_runs(Int vectors) { return (has_32_registers ? 2 : 1) * (vectors > 2 ? 1 : 2); }
GroupSizes find_group_sizes(Int vectors) { return {row_runs, slot_runs(vectors)}; }

/// Four 16-bit numbers from one load, which the `asm` stops the compiler from splitting.
struct FourShorts {
  HWY_INLINE explicit FourShorts(const std::uint16_t* from) {
    std::memcpy(&bits, from, sizeof bits);
    asm("" : "+r"(bits));
  }
  HWY_INLINE Int operator[](int i) const { return static_cast<std::uint16_t>(bits >> 16 * i); }

  std::uint64_t bits;
};

template <class T>
HWY_INLINE const T* row_at(const char* panel, Int offset) {
  const char* row = panel + offset * offset_unit;
  asm("" : "+r"(row));  // One address register: Intel splits indexed multiply-adds.
  return reinterpret_cast<const T*>(row);
}

/// Four adjacent values, each of which can be spread over a vector.
template <class T>
struct FourValues {
  HWY_INLINE void read(const T* from) { values = from; }
  HWY_INLINE Vec<T> operator[](int i) const { return splat(values[i]); }

  const T* values;
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
template <>
struct FourValues<float> {
  HWY_INLINE void read(const float* from) { blocks = hn::LoadDup128(Tag<float>(), from); }
  HWY_INLINE Vec<float> operator[](int i) const {
    if (i < 2) return i == 0 ? hn::Broadcast<0>(blocks) : hn::Broadcast<1>(blocks);
    return i == 2 ? hn::Broadcast<2>(blocks) : hn::Broadcast<3>(blocks);
  }

  Vec<float> blocks;
};
#endif

/// A group's sums, in registers.
template <class T, int Runs, int Vectors>
struct GroupRows {
  HWY_INLINE void read(int run, const char* row) {
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v)
      at[run][v] = load(reinterpret_cast<const T*>(row) + v * lanes<T>);
  }
  HWY_INLINE void start(int run, const void* bias, Int row) {
    const Vec<T> first = splat(bias == nullptr ? T(0) : static_cast<const T*>(bias)[row]);
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) at[run][v] = first;
  }
  HWY_INLINE void add(int run, Vec<T> value, const T* row) {
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v)
      at[run][v] = hn::MulAdd(value, load(row + v * lanes<T>), at[run][v]);
  }
  HWY_INLINE void write(int run, char* row) const {
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) store(at[run][v], reinterpret_cast<T*>(row) + v * lanes<T>);
  }

  Vec<T> at[Runs][Vectors];
};

/// Returns the end of the group's offsets.
template <class T, int Vectors>
HWY_INLINE const RowOffset* add_runs(const RowRun* group, const RowOffset* offset,
                                     const T* all_values, const char* gathered,
                                     GroupRows<T, row_runs, Vectors>& sums) {
  const T* values[row_runs];
  SIEVEGRAD_UNROLL
  for (int r = 0; r < row_runs; ++r) values[r] = all_values + group[r].start;
  Int k = 0;
  for (const Int stop = Int{group[row_runs - 1].length} / 4 * 4; k < stop; k += 4) {
    FourValues<T> fours[row_runs]{};
    SIEVEGRAD_UNROLL
    for (int r = 0; r < row_runs; ++r) fours[r].read(values[r] + k);
    SIEVEGRAD_UNROLL
    for (int i = 0; i < 4 * row_runs; i += 4, offset += 4) {
      const FourShorts at(offset);
      SIEVEGRAD_UNROLL
      for (int j = 0; j < 4; ++j) {
        sums.add(j % row_runs, fours[j % row_runs][(i + j) / row_runs], row_at<T>(gathered, at[j]));
      }
    }
  }
  SIEVEGRAD_UNROLL
  for (int live = row_runs; live > 0; --live) {  // The runs end one by one.
    for (const Int stop = group[live - 1].length; k < stop; ++k, offset += live) {
      const FourShorts at(offset);
      SIEVEGRAD_UNROLL
      for (int r = 0; r < live; ++r) sums.add(r, splat(values[r][k]), row_at<T>(gathered, at[r]));
    }
  }
  return offset;
}

template <class T, int Vectors>
void multiply_row_band(const RowBand& shared_band) {
  constexpr Int long_run = 24;
  constexpr Int line = 64 / sizeof(T);
  RowBand band = shared_band;  // A copy, which the stores cannot change.
  const auto* values = static_cast<const T*>(band.values);
  const RowRun* group = band.runs;
  bool starts = true;
  for (const Int end : band.block_ends) {
    for (; group < band.runs + end; group += row_runs) {
      // Values lie in the pattern's order, where the hardware cannot guess which runs come next.
      const RowRun* next = group + row_runs;
      for (Int k = 0; next->length > long_run && k < next->length + line - 1; k += line) {
        SIEVEGRAD_UNROLL
        for (int r = 0; r < row_runs; ++r) __builtin_prefetch(values + next[r].start + k);
      }
      GroupRows<T, row_runs, Vectors> sums{};
      SIEVEGRAD_UNROLL
      for (int r = 0; r < row_runs; ++r) {
        starts ? sums.start(r, band.bias, group[r].row) : sums.read(r, band.sums.row(group[r].row));
      }
      band.offsets = add_runs(group, band.offsets, values, band.gathered, sums);
      // An empty run may fill a group under the first run's row, so that one is written last.
      SIEVEGRAD_UNROLL
      for (int r = row_runs - 1; r >= 0; --r) sums.write(r, band.sums.row(group[r].row));
    }
    band.gathered += band.block_bytes;
    starts = false;
  }
}

/// Sums the lanes of four vectors of products. The two halves of that work are done one and two
/// turns after the products, so that they never wait for them.
template <class T>
struct LateDots {
  static constexpr Int width = std::min<Int>(4, lanes<T>);

  template <Int Count = width>
  HWY_INLINE static Vec<T> tree(const Vec<T>* terms) {
    if constexpr (Count == 1) {
      return terms[0];
    } else {
      const auto [low, high] =
          mix<T, Count / 2>(tree<Count / 2>(terms), tree<Count / 2>(terms + Count / 2));
      return hn::Add(low, high);
    }
  }

  /// Adds up the blocks of `v`, and stores the `width` sums.
  template <class D>
  HWY_INLINE static void finish(D d, hn::Vec<D> v, bool adds, T* out) {
    if constexpr (hn::MaxLanes(D()) == width) {
      hn::StoreU(adds ? hn::Add(v, hn::LoadU(d, out)) : v, d, out);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    } else if constexpr (const hn::Half<D> half; sizeof(T) == 4) {
      finish(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), adds, out);
    } else {
      const auto [low, high] = mix<T, width>(v, v);
      finish(half, hn::LowerHalf(half, hn::Add(low, high)), adds, out);
#endif
    }
  }

  /// On Arm, a vector's own constructor leaves it unset.
  HWY_INLINE void clear() {
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < 4; ++i) products[i] = half_summed[i / width] = splat(T(0));
  }

  /// Stores the dots of the turn before last.
  HWY_INLINE void advance(bool adds, T* out) {
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < 4 / width; ++i) {
      finish(Tag<T>(), half_summed[i], adds, out + i * width);
      half_summed[i] = tree(products + i * width);
    }
  }

  Vec<T> products[4];
  Vec<T> half_summed[4 / width];
};

template <class Words, StripResult Result, int Vectors>
void multiply_slot_tile(const SlotTile& shared_tile) {
  using T = typename Words::Lane;
  constexpr bool has_sums = Result != StripResult::Dots;
  constexpr bool has_dots = Result != StripResult::Sums;
  constexpr int runs = slot_runs(Vectors);
  const SlotTile tile = shared_tile;  // A copy, which the stores cannot change.
  const auto* values = static_cast<const T*>(tile.values);
  auto* dots = static_cast<T*>(tile.dots);
  LateDots<T> late{};
  late.clear();
  Int slot = spare_slots;
  for (const SlotGroup& group : tile.groups) {
    GroupRows<T, runs, Vectors> sums{};
    GroupRows<T, runs, Vectors> own{};
    SIEVEGRAD_UNROLL
    for (int r = 0; r < runs; ++r) {
      const Int row = group.rows[r];
      if constexpr (has_dots) own.read(r, tile.own + row * tile.pitch);
      if constexpr (has_sums) {
        tile.starts_sums ? sums.start(r, tile.bias, row)
                         : sums.read(r, tile.sums + row * tile.pitch);
      }
    }
    const auto take_turn = [&](Int count) __attribute__((always_inline)) {
      if constexpr (has_dots) late.advance(tile.adds_to_dots, dots + slot - spare_slots);
      const FourShorts at(tile.offsets + slot);
      SIEVEGRAD_UNROLL
      for (int j = 0; j < 4; ++j) {
        if (j == count) break;
        const T* row = row_at<T>(tile.gathered, at[j]);
        [[maybe_unused]] const Vec<T> value = splat(has_sums ? values[slot + j] : T(0));
        SIEVEGRAD_UNROLL
        for (int v = 0, r = j % runs; v < Vectors; ++v) {
          Vec<T> term = load(row + v * lanes<T>);
          if constexpr (has_sums && has_dots) keep_in_register(term);
          if constexpr (has_sums) sums.at[r][v] = hn::MulAdd(value, term, sums.at[r][v]);
          if constexpr (has_dots) {
            late.products[j] = v == 0 ? Words::multiply(term, own.at[r][v])
                                      : Words::multiply_add(term, own.at[r][v], late.products[j]);
          }
        }
      }
    };
    const Int stop = slot + group.slots;
    for (; slot + 4 <= stop; slot += 4) take_turn(4);
    // In short runs, such as a convolution's, the rest of the last turn is a fifth of the slots.
    if (slot < stop) {
      take_turn(std::min<Int>(stop - slot, 3));
      slot += 4;
    }
    // A run of padding may fill a group under the first run's row, so that one is written last.
    SIEVEGRAD_UNROLL
    for (int r = runs - 1; has_sums && r >= 0; --r)
      sums.write(r, tile.sums + group.rows[r] * tile.pitch);
  }
  for (Int left = spare_slots; has_dots && left > 0; left -= 4) {
    late.advance(tile.adds_to_dots, dots + slot - left);
  }
}

template <class T, int Vectors = band_vectors>
RowBandLoop row_loop_with(Int vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return row_loop_with<T, Vectors - 1>(vectors);
  }
  return multiply_row_band<T, Vectors>;
}

RowBandLoop find_row_band(DType dtype, Int vectors) {
  return dtype == float32 ? row_loop_with<float>(vectors) : row_loop_with<double>(vectors);
}

template <class Words, StripResult Result, int Vectors = band_vectors>
SlotTileLoop slot_loop_with(Int vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return slot_loop_with<Words, Result, Vectors - 1>(vectors);
  }
  return multiply_slot_tile<Words, Result, Vectors>;
}

template <class T>
SlotTileLoop slot_loop_for(StripResult result, Int vectors) {
  using enum StripResult;
  if (result == Sums) return slot_loop_with<PlainWords<T>, Sums>(vectors);
  if (result == Dots) return slot_loop_with<PlainWords<T>, Dots>(vectors);
  return slot_loop_with<PlainWords<T>, Both>(vectors);
}

SlotTileLoop find_slot_tile(StripResult result, PackedWord word, Int vectors) {
  if (word == PackedWord::Pair) return slot_loop_with<PairWords, StripResult::Dots>(vectors);
  return word == PackedWord::Float32 ? slot_loop_for<float>(result, vectors)
                                     : slot_loop_for<double>(result, vectors);
}

/// Elements move as integers, which more of the processor's ports can store.
template <class Bits, bool ToSlots>
void place(void* entries, const std::uint16_t* places, Int count, void* slots) {
  constexpr int size = sizeof(Bits);
  const auto move = [&](Int k, Int slot) {
    char* entry = static_cast<char*>(entries) + k * size;
    char* other = static_cast<char*>(slots) + slot * size;
    Bits bits = 0;
    std::memcpy(&bits, ToSlots ? entry : other, size);
    asm("" : "+r"(bits));
    std::memcpy(ToSlots ? other : entry, &bits, size);
  };
  Int k = 0;
#pragma GCC unroll 2
  for (; k + 4 <= count; k += 4) {
    const FourShorts at(places + k);
    SIEVEGRAD_UNROLL
    for (int j = 0; j < 4; ++j) move(k + j, at[j]);
  }
  for (; k < count; ++k) move(k, places[k]);
}

PlaceLoop find_place(Int size, bool to_slots) {
  if (size == 4) return to_slots ? place<std::uint32_t, true> : place<std::uint32_t, false>;
  return to_slots ? place<std::uint64_t, true> : place<std::uint64_t, false>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

GroupSizes group_sizes(Int vectors) { return SIEVEGRAD_CHOSEN(find_group_sizes)(vectors); }

RowBandLoop row_band_loop(DType dtype, Int vectors) {
  return SIEVEGRAD_CHOSEN(find_row_band)(dtype, vectors);
}

SlotTileLoop slot_tile_loop(StripResult result, PackedWord word, Int vectors) {
  return SIEVEGRAD_CHOSEN(find_slot_tile)(result, word, vectors);
}

PlaceLoop place_loop(Int element_size, bool to_slots) {
  return SIEVEGRAD_CHOSEN(find_place)(element_size, to_slots);
}

}  // namespace sievegrad::detail::tuned
#endif
