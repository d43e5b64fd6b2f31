#include "block_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/block_loops.cpp"
#include <hwy/foreach_target.h>

#include "words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// The sums, a row of b and one factor must all fit. Heights are even, which halves the loops
/// built.
constexpr Int rows_beside(Int vectors) {
  const Int rows = ((has_32_registers ? 32 : 16) - 1 - vectors) / vectors;
  return std::min(rows / 2 * 2, tallest_tile);
}

template <class Words, int Rows, int Vectors>
struct Tile {
  using T = typename Words::Lane;
  static constexpr Int vector_bytes = lanes<T> * sizeof(T);
  using Sums = Vec<T>[Rows][Vectors];

  static HWY_INLINE void clear(Sums& sums) {
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i) {
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[i][v] = splat(T(0));
    }
  }

  static HWY_INLINE void add_step(const char* a, const Int (&a_rows)[Rows],
                                  const char* const (&b)[Vectors], Int b_offset, Sums& sums) {
    Vec<T> terms[Vectors];
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      Vec<T> term = load(reinterpret_cast<const T*>(b[v] + b_offset));
      keep_in_register(term);  // On the array itself, GCC would also store it.
      terms[v] = term;
    }
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Vec<T> factor = Words::repeat(a + a_rows[i]);
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[i][v] = Words::multiply_add(factor, terms[v], sums[i][v]);
    }
  }

  /// A tile with fewer rows repeats its last.
  static void sum(const SumTile& tile) {
    Int a_rows[Rows];
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i) a_rows[i] = std::min<Int>(i, tile.rows - 1) * tile.a_row_step;
    Sums sums;
    clear(sums);
    const Int a_step = tile.a_depth_step;
    for (const BlockTerm& term : tile.terms) {
      const char* a = tile.a + term.a;
      const char* ahead = tile.ahead + term.ahead;
      const char* row = tile.b + term.b;
      const char* const end = row + tile.depth * Vectors * vector_bytes;
      do {
        const char* b[Vectors];
        SIEVEGRAD_UNROLL
        for (int v = 0; v < Vectors; ++v) b[v] = row + v * vector_bytes;
        __builtin_prefetch(ahead, 0, 2);
        add_step(a, a_rows, b, 0, sums);
        ahead += Rows * sizeof(T);
        a += a_step;
        row += Vectors * vector_bytes;
      } while (row != end);
    }
    const SumTile done = tile;  // A copy, which the stores cannot change.
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i) {
      if (i == done.rows) break;
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        T* c = reinterpret_cast<T*>(done.c) + (i * Vectors + v) * lanes<T>;
        store(done.accumulate ? hn::Add(load(c), sums[i][v]) : sums[i][v], c);
      }
    }
  }

  /// A tile with fewer rows reads the padding of `a`.
  static void outer(const OuterTile& tile) {
    Int a_rows[Rows];
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i) a_rows[i] = i * sizeof(T);
    const char* b[Vectors];
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) b[v] = tile.columns[v].b;
    Sums sums;
    clear(sums);
    const char* a = tile.a;
    const Panel ahead = tile.ahead;
    Int k = 0;
    do {
      __builtin_prefetch(ahead.row(k), 0, 2);
      add_step(a + k * outer_pitch, a_rows, b, k * vector_bytes, sums);
    } while (++k < tile.depth);
    // Ragged edges are dealt with in memory, by a loop that is not repeated for every register.
    HWY_ALIGN T results[Vectors][Rows * lanes<T>];
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i) {
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v) store(sums[i][v], results[v] + i * lanes<T>);
    }
    for (int v = 0; v < Vectors; ++v) write(results[v], tile, tile.columns[v]);
  }

  static HWY_INLINE void write(const T* results, OuterTile tile, OuterColumns columns) {
    const Panel out{columns.c + tile.c_offset, tile.c_pitch};
    for (Int i = 0; i < tile.rows; ++i) {
      T* c = row_of<T>(out, i);
      const Vec<T> sum = load(results + i * lanes<T>);
      store_up_to(columns.count, tile.accumulate ? hn::Add(load_up_to(columns.count, c), sum) : sum,
                  c);
    }
  }
};

template <class Words>
struct Column {
  using T = typename Words::Lane;

  static void write(Vec<T> sums, const SumTile& tile) {
    HWY_ALIGN T each[lanes<T>];
    store(sums, each);
    T* c = reinterpret_cast<T*>(tile.c);
    for (Int i = 0; i < tile.rows; ++i, c += lanes<T>)
      *c = tile.accumulate ? *c + each[i] : each[i];
  }

  static void along_rows(const SumTile& tile) {
    Vec<T> sums[lanes<T>];
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < lanes<T>; ++i) sums[i] = splat(T(0));
    for (const BlockTerm& term : tile.terms) {
      for (Int k = 0; k < tile.depth; k += lanes<T>) {
        const Int count = tile.depth - k;
        const Vec<T> b = Words::load_some(tile.b + term.b + k * sizeof(T), count);
        const char* a = tile.a + term.a + k * sizeof(T);
        SIEVEGRAD_UNROLL
        for (Int i = 0; i < lanes<T>; ++i, a += i < tile.rows ? tile.a_row_step : 0) {
          sums[i] = Words::multiply_add(Words::load_some(a, count), b, sums[i]);
        }
      }
    }
    HWY_ALIGN T parts[lanes<T> * lanes<T>];
    SIEVEGRAD_UNROLL
    for (Int i = 0; i < lanes<T>; ++i) store(sums[i], parts + i * lanes<T>);
    write(sum_each(parts), tile);
  }

  static void down_columns(const SumTile& tile) {
    constexpr Int chains = 4;
    Vec<T> sums[chains]{splat(T(0)), splat(T(0)), splat(T(0)), splat(T(0))};
    for (const BlockTerm& term : tile.terms) {
      const auto* a = tile.a + term.a;
      const auto* b = tile.b + term.b;
      for (Int k = 0; k < tile.depth; k += chains) {
        SIEVEGRAD_UNROLL
        for (Int i = 0; i < chains; ++i, a += tile.a_depth_step, b += sizeof(T)) {
          if (k + i == tile.depth) break;
          sums[i] = Words::multiply_add(Words::load_some(a, tile.rows), Words::repeat(b), sums[i]);
        }
      }
    }
    write(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), tile);
  }

  static SumTileLoop loop(bool row_major) { return row_major ? along_rows : down_columns; }
};

SumTileLoop find_sum_column(PackedWord word, bool row_major) {
  if (word == PackedWord::Float32) return Column<PlainWords<float>>::loop(row_major);
  if (word == PackedWord::Pair) return Column<PairWords>::loop(row_major);
  return Column<PlainWords<double>>::loop(row_major);
}

struct TileLoops {
  SumTileLoop sum;
  OuterTileLoop outer;
};

/// The smallest tile that holds the shape.
template <class Words, int Vectors = widest_tile, int Rows = rows_beside(Vectors)>
TileLoops loops_for(TileShape shape) {
  if constexpr (Vectors > 1 && Rows == rows_beside(Vectors)) {
    if (shape.vectors < Vectors) return loops_for<Words, Vectors - 1>(shape);
  }
  if constexpr (Rows > 2) {
    if (shape.rows <= Rows - 2) return loops_for<Words, Vectors, Rows - 2>(shape);
  }
  return {Tile<Words, Rows, Vectors>::sum, Tile<Words, Rows, Vectors>::outer};
}

TileLoops find_tile_loops(PackedWord word, TileShape shape) {
  if (word == PackedWord::Float32) return loops_for<PlainWords<float>>(shape);
  return word == PackedWord::Pair ? loops_for<PairWords>(shape)
                                  : loops_for<PlainWords<double>>(shape);
}
SumTileLoop find_sum_tile(PackedWord word, TileShape shape) {
  return find_tile_loops(word, shape).sum;
}
OuterTileLoop find_outer_tile(PackedWord word, TileShape shape) {
  return find_tile_loops(word, shape).outer;
}
Int most_tile_rows(Int vectors) { return rows_beside(vectors); }

template <class T>
void rescale(const Rescaling& given) {
  const Rescaling job = given;  // A copy, which the stores cannot change.
  const Vec<T> alpha = splat(static_cast<T>(job.alpha));
  const Vec<T> beta = splat(static_cast<T>(job.beta));
  auto* sums = static_cast<T*>(job.sums);
  const auto* addend = static_cast<const T*>(job.addend);
  for (Int row = 0, at = 0; row < job.rows; ++row) {
    for (Int v = 0; v < job.vectors; ++v, at += lanes<T>) {
      Vec<T> sum = hn::Mul(alpha, load(sums + at));
      if (addend != nullptr) {
        sum = hn::MulAdd(beta, job.one_per_row ? splat(addend[row]) : load(addend + at), sum);
      }
      store(sum, sums + at);
    }
  }
}
RescaleLoop find_rescale(DType dtype) {
  return dtype == float64 ? rescale<double> : rescale<float>;
}

template <class T>
void pad(Panel from, Int rows, Int columns, Panel to) {
  const Int padded = to.pitch / static_cast<Int>(sizeof(T));
  for (Int i = 0; i < rows; ++i) {
    const T* in = row_of<T>(from, i);
    T* out = row_of<T>(to, i);
    for (Int j = 0; j < padded; j += lanes<T>) {
      store(j < columns ? load_up_to(columns - j, in + j) : splat(T(0)), out + j);
    }
  }
}
PadLoop find_pad(Int element_size) { return element_size == 8 ? pad<double> : pad<float>; }

void interleave(Panel from, Int pairs, Int columns, Panel to) {
  const Tag<std::uint32_t> words;
  const hn::Rebind<std::uint16_t, decltype(words)> halves;
  constexpr Int step = lanes<std::uint32_t>;
  for (Int i = 0; i < pairs; ++i) {
    const auto* low = row_of<std::uint16_t>(from, 2 * i);
    const auto* high = row_of<std::uint16_t>(from, 2 * i + 1);
    auto* out = row_of<std::uint32_t>(to, i);
    Int j = 0;
    for (; j + step <= columns; j += step) {
      const auto upper = hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(halves, high + j)));
      hn::StoreU(hn::Or(hn::PromoteTo(words, hn::LoadU(halves, low + j)), upper), words, out + j);
    }
    for (; j < columns; ++j) out[j] = low[j] | std::uint32_t{high[j]} << 16;
  }
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

bool multiplies_pairs() { return SIEVEGRAD_CHOSEN(has_pair_loops)(); }

Int tile_rows_beside(Int vectors) { return SIEVEGRAD_CHOSEN(most_tile_rows)(vectors); }

SumTileLoop sum_tile_loop(PackedWord word, TileShape shape) {
  return SIEVEGRAD_CHOSEN(find_sum_tile)(word, shape);
}

SumTileLoop sum_column_loop(PackedWord word, bool row_major) {
  return SIEVEGRAD_CHOSEN(find_sum_column)(word, row_major);
}

OuterTileLoop outer_tile_loop(PackedWord word, TileShape shape) {
  return SIEVEGRAD_CHOSEN(find_outer_tile)(word, shape);
}

RescaleLoop rescale_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_rescale)(dtype); }

PadLoop pad_loop(Int element_size) { return SIEVEGRAD_CHOSEN(find_pad)(element_size); }

InterleaveLoop interleave_loop() { return SIEVEGRAD_CHOSEN(interleave); }

}  // namespace sievegrad::detail::tuned
#endif
