#include "bitmap_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/bitmap_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

constexpr Int rows_ahead = 2 * gemm_tile_rows;

template <class T>
HWY_INLINE auto mask_of(std::uint64_t bits) {
  return hn::LoadMaskBits(Tag<T>(), reinterpret_cast<const std::uint8_t*>(&bits));
}

// Highway 1.0 has no Expand, and without AVX-512 its Compress copies a table at every call.
#if HWY_TARGET == HWY_AVX3
HWY_INLINE Vec<float> expand(Vec<float> v, std::uint64_t bits) {
  return {_mm512_maskz_expand_ps(bits, v.raw)};
}
HWY_INLINE Vec<double> expand(Vec<double> v, std::uint64_t bits) {
  return {_mm512_maskz_expand_pd(bits, v.raw)};
}

template <class V, class T = hn::TFromV<V> >
HWY_INLINE V compress(V v, std::uint64_t bits) {
  return hn::Compress(v, mask_of<T>(bits));
}
#else
/// For each mask, the lane that each lane takes.
template <class T, bool Expands>
alignas(64) constexpr auto sources = [] {
  std::array<std::array<hwy::MakeSigned<T>, lanes<T> >, 1 << lanes<T> > table{};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    for (int lane = 0, packed = 0; lane < lanes<T>; ++lane) {
      if ((bits >> lane & 1) == 0) continue;
      table[bits][Expands ? lane : packed] = Expands ? packed : lane;
      ++packed;
    }
  }
  return table;
}();

template <class V, class T = hn::TFromV<V> >
HWY_INLINE V expand(V v, std::uint64_t bits) {
  const auto from = hn::SetTableIndices(Tag<T>(), sources<T, true>[bits].data());
  return hn::IfThenElseZero(mask_of<T>(bits), hn::TableLookupLanes(v, from));
}

template <class V, class T = hn::TFromV<V> >
HWY_INLINE V compress(V v, std::uint64_t bits) {
  return hn::TableLookupLanes(v, hn::SetTableIndices(Tag<T>(), sources<T, false>[bits].data()));
}
#endif

/// The count of entries before a position, which may lie at the end of its row.
HWY_INLINE Int entries_before(const Bitmap& bitmap, Int row, Int column) {
  const Int word = row * bitmap.words_per_row + column / 64;
  return bitmap.starts[word] +
         hwy::PopCount(bitmap.words[word] & ((std::uint64_t{1} << column % 64) - 1));
}

template <class T, bool Expands>
void move_block(const Bitmap& shared_bitmap, void* erased, const FullBlock& shared_block) {
  const Bitmap bitmap = shared_bitmap;  // Copies, which the stores cannot change.
  const FullBlock block = shared_block;
  auto* values = static_cast<T*>(erased);
  const Int last = block.column + block.columns;
  for (Int i = 0; i < block.rows; ++i) {
    const Int row = block.row + i;
    const auto* bytes = reinterpret_cast<const char*>(bitmap.words + row * bitmap.words_per_row);
    Int k = entries_before(bitmap, row, block.column);
    // Other threads write the entries that follow.
    const Int end = Expands ? bitmap.stored : entries_before(bitmap, row, last);
    // The block's rows are too short for the hardware to fetch them ahead.
    const Int later_row = std::min(row + rows_ahead, bitmap.rows - 1);
    const Int to_later = entries_before(bitmap, later_row, block.column) - k;
    char* panel = block.first.row(i);
    for (Int j = block.column; j < last; panel += block.panel_bytes) {
      T* full = reinterpret_cast<T*>(panel);
      for (const Int stop = std::min(last, j + block.panel_columns); j < stop;
           j += lanes<T>, full += lanes<T>) {
        std::uint32_t bits = 0;
        std::memcpy(&bits, bytes + (j >> 3), sizeof bits);
        bits = (bits >> (j & 7)) & ((1U << std::min(lanes<T>, stop - j)) - 1);
        __builtin_prefetch(values + k + to_later, 0, 2);
        if constexpr (Expands) {
          store(expand(load_up_to(end - k, values + k), bits), full);
        } else {
          store_up_to(end - k, compress(load_up_to(stop - j, full), bits), values + k);
        }
        k += hwy::PopCount(bits);
      }
    }
  }
}

BitmapLoop find_bitmap(DType dtype, bool expands) {
  if (dtype == float32) return expands ? move_block<float, true> : move_block<float, false>;
  return expands ? move_block<double, true> : move_block<double, false>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

BitmapLoop bitmap_loop(DType dtype, bool expands) {
  return SIEVEGRAD_CHOSEN(find_bitmap)(dtype, expands);
}

}  // namespace sievegrad::detail::tuned
#endif
