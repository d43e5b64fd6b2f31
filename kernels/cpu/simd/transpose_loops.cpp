#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/transpose_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T, Int Span = 1>
HWY_INLINE void mix_all(Vec<T> (&rows)[lanes<T>]) {
  if constexpr (Span < lanes<T>) {
    Vec<T> mixed[lanes<T>];
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < lanes<T> / 2; ++i) {
      const VecPair<T> pair = mix<T, Span>(rows[2 * i], rows[2 * i + 1]);
      mixed[i] = pair.low;
      mixed[i + lanes<T> / 2] = pair.high;
    }
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < lanes<T>; ++i) rows[i] = mixed[i];
    mix_all<T, 2 * Span>(rows);
  }
}

/// Where `mix_all` leaves a column: x86's rounds on floats swap the two lowest bits.
template <class T>
constexpr Int place_of(Int column) {
  if (!mixes_by_blocks || sizeof(T) != 4) return column;
  return (column & ~3) | (column & 1) << 1 | (column & 2) >> 1;
}

template <class T>
HWY_INLINE void transpose_square(const char* in, Int in_pitch, char* out, Int out_pitch) {
  Vec<T> rows[lanes<T>];
  SIEVEGRAD_UNROLL
  for (Int i = 0; i < lanes<T>; ++i) rows[i] = load(reinterpret_cast<const T*>(in + i * in_pitch));
  mix_all<T>(rows);
  SIEVEGRAD_UNROLL
  for (Int j = 0; j < lanes<T>; ++j) {
    store(rows[place_of<T>(j)], reinterpret_cast<T*>(out + j * out_pitch));
  }
}

template <class T>
void transpose(Panel in, Int rows, Int columns, Panel out) {
  constexpr Int side = lanes<T>;
  constexpr Int size = sizeof(T);
  if (rows < side || columns < side) {
    for (Int i = 0; i < rows; ++i) {
      for (Int j = 0; j < columns; ++j)
        std::memcpy(out.row(j) + i * size, in.row(i) + j * size, size);
    }
    return;
  }
  // The inner loop follows the rows that lie further apart, so those are streamed a few at a time.
  const bool along_input = in.pitch >= out.pitch;
  const Int outer_count = along_input ? rows : columns;
  const Int inner_count = along_input ? columns : rows;
  for (Int outer = 0; outer < outer_count; outer += side) {
    for (Int inner = 0; inner < inner_count; inner += side) {
      // At a ragged edge, the last square overlaps the one before it.
      const Int i = std::min(along_input ? outer : inner, rows - side);
      const Int j = std::min(along_input ? inner : outer, columns - side);
      transpose_square<T>(in.row(i) + j * size, in.pitch, out.row(j) + i * size, out.pitch);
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
