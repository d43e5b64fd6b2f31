// A front is kept as upper triangles. Half 0 holds the front's own, and for LU half 1 holds that of
// its transpose. L and U share the square root of each pivot, so both halves take the same steps,
// each with the other as its left factor, and Cholesky is the case in which they are one.

#include <sievegrad/kernels/detail/multifrontal.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "arena.h"
#include "front_schedule.h"
#include "parallel.h"
#include "simd/factor_loops.h"

namespace sievegrad::detail {

class FrontalFactors::Factorisation {
 public:
  Factorisation(const FrontalFactors& factors, std::span<const double> values)
      : factors_(factors),
        tree_(*factors.tree_),
        last_(factors.halves_ - 1),
        values_(values),
        arena_(factors.halves_ * tree_.update_values),
        updates_(tree_.fronts.size()) {}

  bool run() {
    tuned::for_each_front(tree_, tuned::TreeOrder::ChildrenFirst, [this](int number) {
      if (!broke_down_ && !factorise(number)) broke_down_ = true;
    });
    return !broke_down_;
  }

 private:
  using Halves = std::array<HostBlock, 2>;

  HostBlock update_of(int number, int half) const {
    const Int side = tree_.fronts[number].rest;
    return {updates_[number].data() + half * side * side, side, side, side};
  }

  bool factorise(int number) {
    const Front& front = tree_.fronts[number];
    const Halves panels{factors_.panel(front, 0), factors_.panel(front, last_)};
    for (int half = 0; half <= last_; ++half) {
      tuned::parallel_ranges(front.pivots * front.size(), 1, [&](Int begin, Int end) {
        std::fill(panels[half].data + begin, panels[half].data + end, 0.0);
      });
    }
    add_entries(front, panels);
    add_children(front, panels, false);
    if (!factorise_triangle(panels, 0, front.pivots)) return false;
    // The product overwrites the update matrix, which spares clearing it. The children's come
    // after.
    updates_[number] = arena_.take((last_ + 1) * Int{front.rest} * front.rest);
    const Halves updates{update_of(number, 0), update_of(number, last_)};
    eliminate(panels, 0, front.pivots, updates, true);
    add_children(front, updates, true);
    return true;
  }

  void add_entries(const Front& front, const Halves& panels) const {
    const Int size = front.size();
    for (const auto [source, row, column] :
         std::span(tree_.entries).subspan(front.first_entry, front.entries)) {
      if (source >= std::ssize(values_)) continue;
      // Cholesky takes the mean of the two triangles.
      const double share = last_ == 0 && row != column ? 0.5 : 1;
      panels[row > column ? 1 : 0].data[std::min(row, column) * size + std::max(row, column)] +=
          share * values_[source];
    }
  }

  /// Adds the rows of the children's update matrices that fall on the front's pivots, or else the
  /// others, after which those matrices are freed.
  void add_children(const Front& front, const Halves& targets, bool others) {
    for (int child = front.first_child; child >= 0; child = tree_.fronts[child].next_sibling) {
      const Int side = tree_.fronts[child].rest;
      const int* places = tree_.rows_in_parent.data() + tree_.fronts[child].first_row;
      const Int split = std::lower_bound(places, places + side, front.pivots) - places;
      const Int first = others ? split : 0;
      for (int half = 0; half <= last_; ++half) {
        tuned::parallel_ranges(others ? side - split : split, side, [&](Int begin, Int end) {
          loops_.extend_add(update_of(child, half), places, first + begin, first + end,
                            others ? front.pivots : 0, targets[half]);
        });
      }
      if (others) arena_.give_back(std::move(updates_[child]));
    }
  }

  /// Finishes the rows of `count` factorised pivots, as far as the `targets` below them reach, and
  /// subtracts their product from those.
  void eliminate(const Halves& panels, Int first, Int count, const Halves& targets,
                 bool overwrites) const {
    const auto beside = [&](int half) {
      return panels[half].part(first, first + count, count, targets[0].columns);
    };
    if (targets[0].columns == 0) return;
    for (int half = 0; half <= last_; ++half)
      solve_triangle({panels[1 - half].part(first, first, count, count).transposed()},
                     beside(half));
    for (int half = 0; half <= last_; ++half) {
      subtract_product(beside(1 - half).transposed(), beside(half), targets[half],
                       {.upper_only = true, .overwrites = overwrites});
    }
  }

  bool factorise_triangle(const Halves& panels, Int first, Int count) const {
    const auto square = [&](Int at, Int side) {
      return Halves{panels[0].part(at, at, side, side), panels[1].part(at, at, side, side)};
    };
    if (count <= tuned::smallest_triangle) return factorise_smallest(square(first, count));
    const Int top = tuned::first_half_of(count);
    if (!factorise_triangle(panels, first, top)) return false;
    eliminate(panels, first, top, square(first + top, count - top), false);
    return factorise_triangle(panels, first + top, count - top);
  }

  bool factorise_smallest(const Halves& blocks) const {
    const Int side = blocks[0].rows;
    const Int step = blocks[0].row_step;
    for (Int k = 0; k < side; ++k) {
      const std::array rows{blocks[0].data + k * step, blocks[1].data + k * step};
      const double pivot = rows[0][k];
      if (last_ == 0 && !(pivot > 0)) return false;
      rows[0][k] = std::sqrt(std::abs(pivot));
      rows[1][k] = std::copysign(rows[0][k], pivot);
      for (int half = 0; half <= last_; ++half) {
        const double reciprocal = 1 / rows[1 - half][k];
        for (Int j = k + 1; j < side; ++j) rows[half][j] *= reciprocal;
      }
      for (int half = 0; half <= last_; ++half) {
        for (Int i = k + 1; i < side; ++i) {
          const double factor = rows[1 - half][i];
          double* below = blocks[half].data + i * step;
          for (Int j = i; j < side; ++j) below[j] -= factor * rows[half][j];
        }
      }
    }
    return true;
  }

  const FrontalFactors& factors_;
  const AssemblyTree& tree_;
  const tuned::FactorLoops& loops_ = tuned::factor_loops();
  int last_;  ///< The last half.
  std::span<const double> values_;
  tuned::Arena arena_;
  std::vector<tuned::Arena::Piece> updates_;
  std::atomic<bool> broke_down_ = false;
};

FrontalFactors::FrontalFactors(const AssemblyTree& tree, FrontalKind kind,
                               std::span<const double> values)
    : tree_(&tree),
      halves_(kind == FrontalKind::Cholesky ? 1 : 2),
      values_(halves_ * tree.factor_values) {
  broke_down_ = !Factorisation(*this, values).run();
}

void FrontalFactors::diagonal(double* out) const {
  for (const Front& front : tree_->fronts) {
    for (Int k = 0; k < front.pivots; ++k)
      out[tree_->order[front.first_pivot + k]] = panel(front, 0)(k, k);
  }
}

}  // namespace sievegrad::detail
