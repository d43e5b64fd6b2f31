#include "factor_loops.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/factor_loops.cpp"
#include <hwy/foreach_target.h>

#include "gemm_tile-inl.h"
#include "words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

constexpr Int width = lanes<double>;
constexpr Int strip_width = gemm_vectors * width;

/// Makes the micro-kernel of dense products subtract.
struct NegatedWords : PlainWords<double> {
  static HWY_INLINE Vec<double> multiply_add(Vec<double> a, Vec<double> b, Vec<double> sum) {
    return hn::NegMulAdd(a, b, sum);
  }
};

HWY_INLINE Panel panel_at(double* data, Int step) {
  return {reinterpret_cast<char*>(data), step * Int{sizeof(double)}};
}

/// Copies up to `strip_width` columns, and pads them with zeros to whole vectors.
void pack_strip(const HostBlock b, double* strip) {
  if (b.column_step != 1) {
    for (Int k = 0; b.columns % width != 0 && k < b.rows; ++k)
      store(splat(0.0), strip + k * strip_width + b.columns / width * width);
    return transpose_loop(sizeof(double))(panel_at(b.data, b.column_step), b.columns, b.rows,
                                          panel_at(strip, strip_width));
  }
  for (Int k = 0; k < b.rows; ++k) {
    const double* row = b.data + k * b.row_step;
    SIEVEGRAD_UNROLL
    for (Int j = 0; j < strip_width; j += width) {
      if (j < b.columns) store(load_up_to(b.columns - j, row + j), strip + k * strip_width + j);
    }
  }
}

/// Puts each tile's rows of a column-major `a` side by side, so that a tile reads them in sequence.
void pack_tiles(const HostBlock a, double* tiles) {
  for (Int k = 0; k < a.columns; ++k) {
    const double* column = a.data + k * a.column_step;
    double* to = tiles + k * gemm_tile_rows;
    Int i = 0;
    for (; i + gemm_tile_rows <= a.rows; i += gemm_tile_rows)
      std::memcpy(to + i * a.columns, column + i, gemm_tile_rows * sizeof(double));
    for (Int last = i; last < a.rows; ++last) to[i * a.columns + last - i] = column[last];
  }
}

void subtract_slab(const Slab& slab) {
  const auto [a, b, c, lead, overwrites, a_space] = slab;
  const Int depth = a.columns;
  alignas(64) double strip[slab_depth * strip_width];
  if (a_space != nullptr) pack_tiles(a, a_space);
  for (Int j = 0; j < c.columns; j += strip_width) {
    const Int columns = std::min(strip_width, c.columns - j);
    const Int rows = std::min(c.rows, j + columns + lead);
    if (rows > 0) pack_strip(b.some_columns(j, columns), strip);
    for (Int i = 0; i < rows; i += gemm_tile_rows) {
      const Int skipped = std::max<Int>(i - lead - j, 0) / width * width;
      GemmTile tile{.a = panel_at(&a(i, 0), a.row_step),
                    .b = panel_at(strip + skipped, strip_width),
                    .c = panel_at(&c(i, j + skipped), c.row_step),
                    .rows = std::min(gemm_tile_rows, rows - i),
                    .columns = columns - skipped,
                    .depth = depth,
                    .accumulate = !overwrites};
      if (a.column_step == 1) {
        multiply_any_tile<NegatedWords>(tile);
      } else {
        tile.a = a_space != nullptr ? panel_at(a_space + i * depth, gemm_tile_rows)
                                    : panel_at(&a(i, 0), a.column_step);
        multiply_any_tile<NegatedWords, true>(tile);
      }
    }
  }
}

template <int Rows>
HWY_INLINE void subtract_dots(const double* a, Int step, Int length, const double* x, double* y) {
  Vec<double> sums[Rows];
  SIEVEGRAD_UNROLL
  for (int i = 0; i < Rows; ++i) sums[i] = splat(0.0);
  const auto take = [&](Int j, Int count) HWY_ATTR {
    const Vec<double> factor = load_up_to(count, x + j);
    SIEVEGRAD_UNROLL
    for (int i = 0; i < Rows; ++i)
      sums[i] = hn::MulAdd(load_up_to(count, a + i * step + j), factor, sums[i]);
  };
  Int j = 0;
  for (; j + width <= length; j += width) take(j, width);
  if (j < length) take(j, length - j);
  SIEVEGRAD_UNROLL
  for (int i = 0; i < Rows; ++i) y[i] -= hn::GetLane(hn::SumOfLanes(Tag<double>(), sums[i]));
}

template <int Columns>
HWY_INLINE void subtract_multiples(const double* a, Int step, Int length, const double* x,
                                   double* y) {
  Vec<double> factors[Columns];
  SIEVEGRAD_UNROLL
  for (int k = 0; k < Columns; ++k) factors[k] = splat(x[k]);
  const auto take = [&](Int i, Int count) HWY_ATTR {
    Vec<double> sum = load_up_to(count, y + i);
    SIEVEGRAD_UNROLL
    for (int k = 0; k < Columns; ++k)
      sum = hn::NegMulAdd(load_up_to(count, a + k * step + i), factors[k], sum);
    store_up_to(count, sum, y + i);
  };
  Int i = 0;
  for (; i + width <= length; i += width) take(i, width);
  if (i < length) take(i, length - i);
}

void subtract_vector_product(const HostBlock& matrix, const double* x, double* y) {
  const HostBlock a = matrix;
  Int k = 0;
  if (a.column_step == 1) {
    for (; k + 4 <= a.rows; k += 4) subtract_dots<4>(&a(k, 0), a.row_step, a.columns, x, y + k);
    for (; k < a.rows; ++k) subtract_dots<1>(&a(k, 0), a.row_step, a.columns, x, y + k);
    return;
  }
  for (; k + 4 <= a.columns; k += 4)
    subtract_multiples<4>(&a(0, k), a.column_step, a.rows, x + k, y);
  for (; k < a.columns; ++k) subtract_multiples<1>(&a(0, k), a.column_step, a.rows, x + k, y);
}

/// Solves for the `count` columns of b from `j` on, which fit in one vector of `Lanes`.
template <class Lanes>
HWY_INLINE void substitute_columns(const HostBlock& t, const double* reciprocals,
                                   const HostBlock& b, Int j, Int count) {
  const Lanes d;
  constexpr bool is_single = hn::MaxLanes(Lanes()) == 1;
  hn::Vec<Lanes> x[smallest_triangle];
  SIEVEGRAD_UNROLL
  for (Int i = 0; i < smallest_triangle; ++i) {
    if (i == t.rows) break;
    double* row = b.data + i * b.row_step + j;
    if constexpr (is_single) {
      x[i] = hn::Set(d, *row);
    } else {
      x[i] = load_up_to(count, row);
    }
    SIEVEGRAD_UNROLL
    for (Int k = 0; k < i; ++k) x[i] = hn::NegMulAdd(hn::Set(d, t(i, k)), x[k], x[i]);
    x[i] = hn::Mul(x[i], hn::Set(d, reciprocals[i]));
    if constexpr (is_single) {
      *row = hn::GetLane(x[i]);
    } else {
      store_up_to(count, x[i], row);
    }
  }
}

void substitute(const Triangle& triangle, const HostBlock& right_side) {
  HostBlock t = triangle.block;
  HostBlock b = right_side;
  const Int side = t.rows;
  if (triangle.is_upper) {  // Read from its last element, it is a lower triangle.
    t = {&t(side - 1, side - 1), side, side, -t.row_step, -t.column_step};
    b = {&b(side - 1, 0), side, b.columns, -b.row_step};
  }
  double reciprocals[smallest_triangle]{};
  for (Int i = 0; i < side; ++i) reciprocals[i] = triangle.has_unit_diagonal ? 1 : 1 / t(i, i);
  if (b.columns == 1) return substitute_columns<hn::CappedTag<double, 1>>(t, reciprocals, b, 0, 1);
  // With fixed steps, each factor is one load at a known offset.
  double copy[smallest_triangle * smallest_triangle];
  const HostBlock fixed{copy, side, side, smallest_triangle};
  for (Int i = 1; i < side; ++i) {
    for (Int k = 0; k < i; ++k) fixed(i, k) = t(i, k);
  }
  for (Int j = 0; j < b.columns; j += width)
    substitute_columns<Tag<double>>(fixed, reciprocals, b, j, b.columns - j);
}

/// The first of the elements of the largest magnitude.
Int largest_of(const double* x, Int count) {
  Vec<double> sizes = splat(0.0);
  for (Int i = 0; i < count; i += width)
    sizes = hn::Max(sizes, hn::Abs(load_up_to(count - i, x + i)));
  const double largest = hn::GetLane(hn::MaxOfLanes(Tag<double>(), sizes));
  for (Int i = 0; i < count; ++i) {
    if (!(std::abs(x[i]) < largest)) return i;
  }
  return 0;
}

void factorise_panel(const HostBlock& panel, int* swaps) {
  const HostBlock a = panel;
  for (Int k = 0; k < a.columns; ++k) {
    const Int best = k + largest_of(&a(k, k), a.rows - k);
    swaps[k] = static_cast<int>(best);
    for (Int j = 0; j < a.columns; ++j) std::swap(a(k, j), a(best, j));
    const Int below = a.rows - k - 1;
    double* column = &a(k, k) + 1;
    // Division, unlike a reciprocal, takes a repeated row to exactly zero.
    const Vec<double> pivot = splat(a(k, k) == 0 ? 1 : a(k, k));
    for (Int i = 0; i < below; i += width)
      store_up_to(below - i, hn::Div(load_up_to(below - i, column + i), pivot), column + i);
    for (Int j = k + 1; j < a.columns; ++j)
      subtract_multiples<1>(column, 0, below, &a(k, j), &a(k, j) + 1);
  }
}

/// Whether the places from `j` on start with a whole vector of consecutive ones.
HWY_INLINE bool is_run(const int* places, Int j) {
  return places[j + width - 1] - places[j] == width - 1;
}

void extend_add(const HostBlock& from, const int* places, Int begin, Int end, Int shift,
                const HostBlock& to) {
  const Int side = from.columns;
  for (Int i = begin; i < end; ++i) {
    const double* in = from.data + i * from.row_step;
    double* out = to.data + (places[i] - shift) * to.row_step;
    Int j = i;
    for (; j + width <= side; j += width) {
      if (is_run(places, j)) {
        double* run = out + (places[j] - shift);
        store(hn::Add(load(run), load(in + j)), run);
      } else {
        SIEVEGRAD_UNROLL
        for (Int k = 0; k < width; ++k) out[places[j + k] - shift] += in[j + k];
      }
    }
    for (; j < side; ++j) out[places[j] - shift] += in[j];
  }
}

void extract(const HostBlock& from, const int* places, Int begin, Int end, const HostBlock& to) {
  const Int side = to.columns;
  for (Int i = begin; i < end; ++i) {
    const double* in = from.data + places[i] * from.row_step;
    double* out = to.data + i * to.row_step;
    Int j = 0;
    for (; j + width <= side; j += width) {
      if (is_run(places, j)) {
        store(load(in + places[j]), out + j);
      } else {
        SIEVEGRAD_UNROLL
        for (Int k = 0; k < width; ++k) out[j + k] = in[places[j + k]];
      }
    }
    for (; j < side; ++j) out[j] = in[places[j]];
  }
}

const FactorLoops& find_factor_loops() {
  static constexpr FactorLoops loops{
      subtract_slab, subtract_vector_product, substitute, factorise_panel, extend_add, extract};
  return loops;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

const FactorLoops& factor_loops() { return SIEVEGRAD_CHOSEN(find_factor_loops)(); }

}  // namespace sievegrad::detail::tuned
#endif
