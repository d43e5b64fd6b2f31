#include "dense_lu.h"

#include <algorithm>
#include <numeric>

namespace sievegrad::detail {
namespace {

/// Long rows take an odd count of cache lines, so that a column does not crowd into one set.
Int spread_pitch(Int columns) { return columns < 32 ? columns : (((columns + 7) / 8) | 1) * 8; }

}  // namespace

DenseLu::DenseLu(Int side)
    : values_(side * spread_pitch(side)),
      block_{values_.data(), side, side, spread_pitch(side)},
      swaps_(side),
      pivot_rows_(side) {}

void DenseLu::factorise() {
  factorise_lu(block_, swaps_.data());
  std::iota(pivot_rows_.begin(), pivot_rows_.end(), 0);
  permutation_sign_ = 1;
  for (Int k = 0; k < block_.rows; ++k) {
    std::swap(pivot_rows_[k], pivot_rows_[swaps_[k]]);
    if (swaps_[k] != k) permutation_sign_ = -permutation_sign_;
  }
}

void DenseLu::solve(const HostBlock& x, bool transposed) const {
  const HostBuffer<double> space(x.rows * spread_pitch(x.columns));
  const HostBlock y{space.data(), x.rows, x.columns, spread_pitch(x.columns)};
  const auto swap_rows = [&](Int k) {
    if (swaps_[k] != k) std::swap_ranges(&y(k, 0), &y(k, 0) + y.columns, &y(swaps_[k], 0));
  };
  const Triangle lower{.block = block_, .has_unit_diagonal = true};
  const Triangle upper{.block = block_, .is_upper = true};
  copy_block(x, y);
  for (Int k = 0; !transposed && k < y.rows; ++k) swap_rows(k);
  solve_triangle(transposed ? upper.transposed() : lower, y);
  solve_triangle(transposed ? lower.transposed() : upper, y);
  for (Int k = y.rows - 1; transposed && k >= 0; --k) swap_rows(k);
  copy_block(y, x);
}

}  // namespace sievegrad::detail
