#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/transpose_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T, Int Count, Int Span = 1>
HWY_INLINE void mix_all(Vec<T> (&rows)[Count]) {
  if constexpr (Span < Count) {
    Vec<T> mixed[Count];
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < Count / 2; ++i) {
      const VecPair<T> pair = mix<T, Span>(rows[2 * i], rows[2 * i + 1]);
      mixed[i] = pair.low;
      mixed[i + Count / 2] = pair.high;
    }
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < Count; ++i) rows[i] = mixed[i];
    mix_all<T, Count, 2 * Span>(rows);
  }
}

/// Where `mix_all` leaves a column: x86's rounds on floats swap the two lowest bits.
template <class T>
constexpr Int place_of(Int column) {
  if (!mixes_by_blocks || sizeof(T) != 4) return column;
  return (column & ~3) | (column & 1) << 1 | (column & 2) >> 1;
}

/// Turns a vector's worth of rows of `Count` elements into `Count` rows of a vector.
template <class T, Int Count>
HWY_INLINE void transpose_piece(const char* in, Int in_pitch, char* out, Int out_pitch) {
  Vec<T> rows[Count];
  SIEVEGRAD_UNROLL
  for (Int i = 0; i < Count; ++i, in += in_pitch) {
    if constexpr (Count == lanes<T>) {
      Vec<T> row = load(reinterpret_cast<const T*>(in));
      keep_in_register(row);
      rows[i] = row;
      asm("" : "+r"(in));  // Sixteen separate addresses would not fit the registers.
    } else {
#if HWY_TARGET == HWY_AVX3
      // Loading two halves takes the place of a round.
      const hn::Half<Tag<T>> half;
      if (i == Count / 2) in += Count / 2 * in_pitch;
      rows[i] = hn::Combine(Tag<T>(),
                            hn::LoadU(half, reinterpret_cast<const T*>(in + Count / 2 * in_pitch)),
                            hn::LoadU(half, reinterpret_cast<const T*>(in)));
#endif
    }
  }
  mix_all<T, Count>(rows);
  SIEVEGRAD_UNROLL
  for (Int j = 0; j < Count; ++j) {
    store(rows[place_of<T>(j)], reinterpret_cast<T*>(out + j * out_pitch));
  }
}

/// The inner loops follow the rows that lie further apart, so those are streamed a few at a time.
/// At a ragged edge, the last piece overlaps the one before it.
template <class T>
void transpose(Panel in, Int rows, Int columns, Panel out) {
  constexpr Int side = lanes<T>;
  constexpr Int size = sizeof(T);
  if (rows < side || columns < side) {
    for (Int i = 0; i < rows; ++i) {
      for (Int j = 0; j < columns; ++j)
        std::memcpy(out.row(j) + i * size, in.row(i) + j * size, size);
    }
  } else if (in.pitch >= out.pitch) {
    for (Int row = 0; row < rows; row += side) {
      const Int i = std::min(row, rows - side);
      for (Int column = 0; column < columns; column += side) {
        const Int j = std::min(column, columns - side);
        transpose_piece<T, side>(in.row(i) + j * size, in.pitch, out.row(j) + i * size, out.pitch);
      }
    }
  } else {
    // Far rows often start in one set of the first-level cache, whose ways do not hold sixteen.
    constexpr Int streams = std::min<Int>(side, 8);
    constexpr Int cached_rows = 128;
    for (Int first = 0; first < rows; first += cached_rows) {
      for (Int column = 0; column < columns; column += streams) {
        const Int j = std::min(column, columns - streams);
        for (Int row = first; row < std::min(first + cached_rows, rows); row += side) {
          const Int i = std::min(row, rows - side);
          transpose_piece<T, streams>(in.row(i) + j * size, in.pitch, out.row(j) + i * size,
                                      out.pitch);
        }
      }
    }
  }
}

TransposeLoop find_transpose(Int element_size) {
  return element_size == 4 ? transpose<float> : transpose<double>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

TransposeLoop transpose_loop(Int element_size) {
  return SIEVEGRAD_CHOSEN(find_transpose)(element_size);
}

}  // namespace sievegrad::detail::tuned
#endif
