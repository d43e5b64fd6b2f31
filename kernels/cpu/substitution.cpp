// Solves with L and then with U, front by front. On the way up a front passes its parent the sums
// for its other rows, as it did its update matrix, so subtrees share no element and need no order.

#include <sievegrad/kernels/detail/multifrontal.h>

#include <algorithm>

#include "front_schedule.h"
#include "processor.h"

namespace sievegrad::detail {

class FrontalFactors::Substitution {
 public:
  Substitution(const FrontalFactors& factors, Int width)
      : factors_(factors),
        tree_(*factors.tree_),
        width_(width),
        space_(std::ssize(tree_.order) * width),
        y_{space_.data(), std::ssize(tree_.order), width, width},
        one_column_(width == 1 ? std::ssize(tree_.rows) : 0),
        sums_(width == 1 ? 0 : tree_.fronts.size()) {}

  void solve(const HostBlock& x) {
    for (Int i = 0; i < x.rows; ++i) {
      for (Int j = 0; j < width_; ++j) y_(i, j) = x(tree_.order[i], j);
    }
    for_each_front(tree_, tuned::TreeOrder::ChildrenFirst, [this](int number) { forward(number); });
    for_each_front(tree_, tuned::TreeOrder::ParentsFirst, [this](int number) { backward(number); });
    for (Int i = 0; i < x.rows; ++i) {
      for (Int j = 0; j < width_; ++j) x(tree_.order[i], j) = y_(i, j);
    }
  }

 private:
  /// A small front is too short for the processor to prefetch by itself.
  void fetch(int number, int half) const {
    if (number < 0 || number >= std::ssize(tree_.fronts)) return;
    const HostBlock panel = factors_.panel(tree_.fronts[number], half);
    const Int values = std::min<Int>(panel.rows * panel.columns, 8192);
    tuned::prefetch(panel.data, values * Int{sizeof(double)});
  }

  /// Calls `move(i, j)` for each element of that many rows, without an inner loop for one column.
  template <class Move>
  void for_each_element(Int rows, const Move& move) const {
    const Int width = width_;
    for (Int i = 0; width == 1 && i < rows; ++i) move(i, 0);
    for (Int i = 0; width > 1 && i < rows; ++i) {
      for (Int j = 0; j < width; ++j) move(i, j);
    }
  }

  /// Room for a front's other rows. Several columns get it while they need it, which keeps it in
  /// the cache. For one column an allocation would cost as much as a small front's arithmetic.
  double* rest_of(int number) {
    const Front& front = tree_.fronts[number];
    if (width_ == 1) return one_column_.data() + front.first_row;
    if (sums_[number].size() == 0) sums_[number] = HostBuffer<double>(front.rest * width_);
    return sums_[number].data();
  }
  void free_rest(int number) {
    if (width_ > 1) sums_[number] = {};
  }

  void forward(int number) {
    const Front& front = tree_.fronts[number];
    const int half = factors_.halves_ - 1;
    fetch(number + 1, half);
    const HostBlock own = y_.some_rows(front.first_pivot, front.pivots);
    const HostBlock rest{rest_of(number), front.rest, width_, width_};
    std::fill_n(rest.data, front.rest * width_, 0.0);
    for (int child = front.first_child; child >= 0; child = tree_.fronts[child].next_sibling) {
      const double* terms = rest_of(child);
      const int* places = tree_.rows_in_parent.data() + tree_.fronts[child].first_row;
      for_each_element(tree_.fronts[child].rest, [&](Int i, Int j) {
        const Int place = places[i];
        double* row =
            place < own.rows ? own.data + place * width_ : rest.data + (place - own.rows) * width_;
        row[j] += terms[i * width_ + j];
      });
      free_rest(child);
    }
    const HostBlock lower = factors_.panel(front, half).transposed();
    solve_triangle({lower.some_rows(0, front.pivots)}, own);
    subtract_product(lower.some_rows(front.pivots, front.rest), own, rest);
  }

  void backward(int number) {
    const Front& front = tree_.fronts[number];
    fetch(number - 1, 0);
    double* known = rest_of(number);
    const int* rows = tree_.rows.data() + front.first_row;
    for_each_element(front.rest,
                     [&](Int i, Int j) { known[i * width_ + j] = space_[rows[i] * width_ + j]; });
    const HostBlock upper = factors_.panel(front, 0);
    const HostBlock own = y_.some_rows(front.first_pivot, front.pivots);
    subtract_product(upper.some_columns(front.pivots, front.rest),
                     {known, front.rest, width_, width_}, own);
    solve_triangle({.block = upper.some_columns(0, front.pivots), .is_upper = true}, own);
    free_rest(number);
  }

  const FrontalFactors& factors_;
  const AssemblyTree& tree_;
  Int width_;
  HostBuffer<double> space_;
  HostBlock y_;  ///< In the order of the elimination.
  HostBuffer<double> one_column_;
  std::vector<HostBuffer<double>> sums_;
};

void FrontalFactors::solve(const HostBlock& x) const {
  // Columns share each read of the factor. These many fill the micro-kernel's tile.
  constexpr Int together = 32;
  for (Int first = 0; first < x.columns; first += together) {
    const Int width = std::min(together, x.columns - first);
    Substitution(*this, width).solve(x.some_columns(first, width));
  }
}

}  // namespace sievegrad::detail
