// The micro-kernel of dense products. Highway includes this once per target, hence the toggled
// guard.

#if defined(SIEVEGRAD_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SIEVEGRAD_GEMM_TILE_INL_H
#undef SIEVEGRAD_GEMM_TILE_INL_H
#else
#define SIEVEGRAD_GEMM_TILE_INL_H
#endif

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {

/// Holds `Rows` x `Vectors` sums in registers. A tile with fewer rows repeats its last.
template <class Words, bool Transposed, int Rows, int Vectors>
void multiply_tile(const GemmTile& tile) {
  using T = typename Words::Lane;
  const char* a[Rows];
  Vec<T> sums[Rows][Vectors];
  SIEVEGRAD_UNROLL
  for (int i = 0; i < Rows; ++i) {
    const Int row = std::min<Int>(i, tile.rows - 1);
    a[i] = Transposed ? tile.a.data + row * sizeof(T) : tile.a.row(row);
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[i][v] = splat(T(0));
      __builtin_prefetch(row_of<T>(tile.c, row) + v * lanes<T>);
    }
  }
  const Panel b = tile.b;
  const Int a_step = Transposed ? tile.a.pitch : sizeof(T);
  for (Int k = 0, depth = tile.depth; k < depth; ++k) {
    Vec<T> terms[Vectors];
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) terms[v] = load(row_of<T>(b, k) + v * lanes<T>);
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Vec<T> factor = Words::repeat(a[i] + k * a_step);
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[i][v] = Words::multiply_add(factor, terms[v], sums[i][v]);
    }
  }
  const GemmTile done = tile;  // A copy, which the stores cannot change.
  SIEVEGRAD_UNROLL
  for (int i = 0; i < Rows; ++i) {
    if (i == done.rows) break;
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      T* c = row_of<T>(done.c, i) + v * lanes<T>;
      const Int room = v + 1 < Vectors ? lanes<T> : done.columns - v * lanes<T>;
      store_up_to(room, done.accumulate ? hn::Add(load_up_to(room, c), sums[i][v]) : sums[i][v], c);
    }
  }
}

template <class Words, bool Transposed = false, int Vectors = gemm_vectors>
void multiply_any_tile(const GemmTile& tile) {
  using T = typename Words::Lane;
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * lanes<T>)
      return multiply_any_tile<Words, Transposed, Vectors - 1>(tile);
  }
  if (tile.rows > 4) return multiply_tile<Words, Transposed, gemm_tile_rows, Vectors>(tile);
  if (tile.rows > 2) return multiply_tile<Words, Transposed, 4, Vectors>(tile);
  multiply_tile<Words, Transposed, 2, Vectors>(tile);
}

}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
