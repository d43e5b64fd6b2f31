#pragma once

// Dense linear algebra in place, on float64 matrices in host memory. These functions use the thread
// pool where that pays, and give the same bits on any count of threads.

#include <sievegrad/core/detail/view.h>

namespace sievegrad::detail {

/// A matrix in memory that another owns. Steps count elements, and one of the two is 1.
struct HostBlock {
  double* data = nullptr;
  Int rows = 0;
  Int columns = 0;
  Int row_step = 0;
  Int column_step = 1;

  double& operator()(Int i, Int j) const { return data[i * row_step + j * column_step]; }
  HostBlock part(Int row, Int column, Int height, Int width) const {
    return {data + row * row_step + column * column_step, height, width, row_step, column_step};
  }
  HostBlock some_rows(Int first, Int count) const { return part(first, 0, count, columns); }
  HostBlock some_columns(Int first, Int count) const { return part(0, first, rows, count); }
  HostBlock transposed() const { return {data, columns, rows, column_step, row_step}; }
};

/// Work of more multiply-adds than this calls `check_interrupt`, so a task of the thread pool must
/// stay below it.
inline constexpr double longest_uninterrupted = 0x1p30;

void copy_block(const HostBlock& from, const HostBlock& to);

struct BlockUpdate {
  /// Only the elements on and above the diagonal are needed. Those below it are left unspecified.
  bool upper_only = false;
  /// Takes c for zero, without reading it.
  bool overwrites = false;
};

/// c -= a b, for a row-major c.
void subtract_product(const HostBlock& a, const HostBlock& b, const HostBlock& c,
                      BlockUpdate update = {});

struct Triangle {
  HostBlock block;
  bool is_upper = false;
  bool has_unit_diagonal = false;

  Triangle transposed() const { return {block.transposed(), !is_upper, has_unit_diagonal}; }
};

/// b = t^-1 b, for a row-major b.
void solve_triangle(const Triangle& t, const HostBlock& b);

/// Overwrites the square, row-major `a` with L and U of P a = L U, by partial pivoting. L has a
/// unit diagonal. Step k swaps row k with row `swaps[k]`. A singular matrix leaves a zero on U's
/// diagonal.
void factorise_lu(const HostBlock& a, int* swaps);

}  // namespace sievegrad::detail
