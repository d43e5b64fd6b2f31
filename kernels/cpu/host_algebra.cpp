// Triangles are halved recursively, which leaves nearly all their work to `subtract_product`. That
// sums each element in slabs of one depth, however the result is shared out among threads.

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/host_algebra.h>

#include <algorithm>

#include "matrix.h"
#include "parallel.h"
#include "simd/factor_loops.h"

namespace sievegrad::detail {
namespace tuned {
namespace {

/// The rows of c in one task, at most. Their part of a slab of a stays in the second-level cache.
constexpr Int tallest_update = 32 * gemm_tile_rows;
/// Fewer columns than this do not repay packing a.
constexpr Int narrowest_packed_update = 96;
/// Multiply-adds of float64 that take as long as one simple element.
constexpr Int updates_per_element = 8;

Matrix matrix_of(const HostBlock& block) {
  constexpr Int size = sizeof(double);
  return {reinterpret_cast<char*>(block.data),
          block.rows,
          block.columns,
          block.row_step * size,
          block.column_step * size,
          size};
}

void subtract_in_tasks(const HostBlock& a, const HostBlock& b, const HostBlock& c,
                       BlockUpdate update) {
  const int threads = threads_for(c.rows * c.columns * a.columns / updates_per_element);
  const Int wanted = threads == 1 ? 1 : 4 * threads;
  const Int down = std::max(ceil_div(c.rows, tallest_update), std::min(wanted, c.rows / 48));
  const Int height = round_up(ceil_div(c.rows, down), gemm_tile_rows);
  const Int breadth = round_up(ceil_div(c.columns, ceil_div(wanted, down)), 32);
  const Int across = ceil_div(c.columns, breadth);
  const bool packs_a = a.column_step != 1 && breadth > narrowest_packed_update && a.columns > 32;
  const HostBuffer<double> space(packs_a ? threads * height * slab_depth : 0);
  const FactorLoops& loops = factor_loops();
  parallel_for(threads, ceil_div(c.rows, height) * across, [&](Int task, int thread) {
    const Int row = task / across * height;
    const Int column = task % across * breadth;
    const Int rows = std::min(height, c.rows - row);
    const Int columns = std::min(breadth, c.columns - column);
    const Int lead = update.upper_only ? column - row : rows;
    if (columns + lead <= 0) return;
    for (Int k = 0; k < a.columns; k += slab_depth) {
      const Int depth = std::min(slab_depth, a.columns - k);
      loops.subtract_slab({a.part(row, k, rows, depth), b.part(k, column, depth, columns),
                           c.part(row, column, rows, columns), lead, update.overwrites && k == 0,
                           packs_a ? space.data() + thread * height * slab_depth : nullptr});
    }
  });
}

/// Each thread takes one long range of rows, since the speed is that at which `a` streams in.
void subtract_from_vector(const HostBlock& a, const double* x, double* y) {
  const int threads = threads_for(a.rows * a.columns / 2);
  if (threads == 1) return factor_loops().subtract_vector_product(a, x, y);
  const Int height = round_up(ceil_div(a.rows, threads), 8);
  parallel_for(threads, ceil_div(a.rows, height), [&](Int task, int) {
    const Int first = task * height;
    factor_loops().subtract_vector_product(a.some_rows(first, std::min(height, a.rows - first)), x,
                                           y + first);
  });
}

void solve_by_halves(const Triangle& t, const HostBlock& b) {
  const Int side = b.rows;
  if (side <= smallest_triangle) return factor_loops().substitute(t, b);
  const Int cut = first_half_of(side);
  // The rows that are solved first, and those that depend on them.
  const auto [first, count, other] =
      t.is_upper ? std::array{cut, side - cut, Int{0}} : std::array{Int{0}, cut, cut};
  const auto solve = [&](Int row, Int rows) {
    solve_triangle({t.block.part(row, row, rows, rows), t.is_upper, t.has_unit_diagonal},
                   b.some_rows(row, rows));
  };
  solve(first, count);
  subtract_product(t.block.part(other, first, side - count, count), b.some_rows(first, count),
                   b.some_rows(other, side - count));
  solve(other, side - count);
}

/// Factorises `count` columns from `first` on, which the earlier ones have updated.
void factorise_columns(const HostBlock& a, Int first, Int count, int* swaps, double* space) {
  const Int height = a.rows - first;
  if (count > smallest_triangle) {
    const Int left = first_half_of(count);
    const Int middle = first + left;
    const HostBlock top = a.part(first, middle, left, count - left);
    factorise_columns(a, first, left, swaps, space);
    solve_triangle({.block = a.part(first, first, left, left), .has_unit_diagonal = true}, top);
    subtract_product(a.part(middle, first, height - left, left), top,
                     a.part(middle, middle, height - left, count - left));
    return factorise_columns(a, middle, count - left, swaps, space);
  }
  const HostBlock columns = a.part(first, first, height, count);
  const HostBlock panel{space, height, count, 1, height};
  copy_block(columns, panel);
  factor_loops().factorise_panel(panel, swaps + first);
  for (Int k = first; k < first + count; ++k) {
    swaps[k] += static_cast<int>(first);
    if (swaps[k] != k) std::swap_ranges(&a(k, 0), &a(k, 0) + a.columns, &a(swaps[k], 0));
  }
  copy_block(panel, columns);
}

}  // namespace
}  // namespace tuned

void copy_block(const HostBlock& from, const HostBlock& to) {
  if (to.rows > 0 && to.columns > 0)
    tuned::copy_matrix(tuned::matrix_of(from), tuned::matrix_of(to));
}

void subtract_product(const HostBlock& a, const HostBlock& b, const HostBlock& c,
                      BlockUpdate update) {
  using namespace tuned;
  if (c.rows == 0 || c.columns == 0) return;
  const bool is_vector = c.columns == 1 && b.row_step == 1 && c.row_step == 1;
  if (is_vector || a.columns == 0) {
    for (Int i = 0; update.overwrites && i < c.rows; ++i) std::fill_n(&c(i, 0), c.columns, 0.0);
    if (a.columns > 0) subtract_from_vector(a, b.data, c.data);
    return;
  }
  const auto area = static_cast<double>(c.rows * c.columns);
  if (area * static_cast<double>(a.columns) <= 2 * longest_uninterrupted)
    return subtract_in_tasks(a, b, c, update);
  const Int step = round_up(static_cast<Int>(8 * longest_uninterrupted / area) + 1, slab_depth);
  for (Int k = 0; k < a.columns; k += step) {
    check_interrupt();
    const Int depth = std::min(step, a.columns - k);
    subtract_in_tasks(a.some_columns(k, depth), b.some_rows(k, depth), c, update);
    update.overwrites = false;
  }
}

void solve_triangle(const Triangle& t, const HostBlock& b) {
  using namespace tuned;
  if (b.rows == 0 || b.columns == 0) return;
  // A block of these rows and columns stays in the second-level cache, so one thread solves it.
  constexpr Int most_rows = 256;
  constexpr Int breadth = 128;
  if (b.rows > most_rows || b.columns < 2 * breadth) return solve_by_halves(t, b);
  const Int tasks = b.columns / breadth;
  const int threads = threads_for(b.rows * b.rows * b.columns / updates_per_element);
  parallel_for(threads, tasks, [&](Int task, int) {
    const Int first = task * breadth;
    solve_by_halves(t, b.some_columns(first, task + 1 < tasks ? breadth : b.columns - first));
  });
}

void factorise_lu(const HostBlock& a, int* swaps) {
  const HostBuffer<double> space(a.rows * tuned::smallest_triangle);
  tuned::factorise_columns(a, 0, a.columns, swaps, space.data());
}

}  // namespace sievegrad::detail
