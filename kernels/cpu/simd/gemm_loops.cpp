#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gemm_loops.cpp"
#include <hwy/foreach_target.h>

#include "words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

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
void multiply(const GemmTile& tile) {
  using T = typename Words::Lane;
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * lanes<T>)
      return multiply<Words, Transposed, Vectors - 1>(tile);
  }
  if (tile.rows > 4) return multiply_tile<Words, Transposed, gemm_tile_rows, Vectors>(tile);
  if (tile.rows > 2) return multiply_tile<Words, Transposed, 4, Vectors>(tile);
  multiply_tile<Words, Transposed, 2, Vectors>(tile);
}

template <class T>
T dot(const T* a, const T* x, Int depth) {
  constexpr Int chains = 4;
  constexpr Int step = chains * lanes<T>;
  if (depth > 256 * step) {
    const Int half = depth / 2 / step * step;
    return dot(a, x, half) + dot(a + half, x + half, depth - half);
  }
  Vec<T> sums[chains]{splat(T(0)), splat(T(0)), splat(T(0)), splat(T(0))};
  Int k = 0;
  for (; k + step <= depth; k += step) {
    SIEVEGRAD_UNROLL
    for (Int c = 0; c < chains; ++c) {
      sums[c] = hn::MulAdd(load(a + k + c * lanes<T>), load(x + k + c * lanes<T>), sums[c]);
    }
  }
  Vec<T> total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; k < depth; k += lanes<T>) {
    total = hn::MulAdd(load_up_to(depth - k, a + k), load_up_to(depth - k, x + k), total);
  }
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), total));
}

template <class T>
void dot_rows(Panel a, Int rows, const void* x, Int depth, void* out) {
  for (Int i = 0; i < rows; ++i) {
    static_cast<T*>(out)[i] = dot(row_of<T>(a, i), static_cast<const T*>(x), depth);
  }
}

GemmLoop find_gemm(PackedWord word) {
  if (word == PackedWord::Pair) return multiply<PairWords>;
  return word == PackedWord::Float32 ? multiply<PlainWords<float>> : multiply<PlainWords<double>>;
}

GemmLoop find_transposed_gemm(DType dtype) {
  return dtype == float32 ? multiply<PlainWords<float>, true> : multiply<PlainWords<double>, true>;
}

DotLoop find_dot(DType dtype) { return dtype == float32 ? dot_rows<float> : dot_rows<double>; }

RegisterBudget budget_for(DType dtype) {
  return {dtype == float32 ? lanes<float> : lanes<double>, gemm_vectors, strip_vectors};
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

GemmLoop gemm_loop(PackedWord word) { return SIEVEGRAD_CHOSEN(find_gemm)(word); }

GemmLoop transposed_gemm_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_transposed_gemm)(dtype); }

DotLoop dot_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_dot)(dtype); }

RegisterBudget register_budget(DType dtype) { return SIEVEGRAD_CHOSEN(budget_for)(dtype); }

}  // namespace sievegrad::detail::tuned
#endif
