// The elements of Z = A^-1 on each front, from the root down (Takahashi, Fagan and Chen, 1973).
// With 1 for the front's pivots and 2 for its other rows, whose Z22 lies in the parent's front:
//
//     Z12 = -U11^-1 U12 Z22        Z21 = -Z22 L21 L11^-1        Z11 = U11^-1 (L11^-1 - U12 Z21)

#include <sievegrad/kernels/detail/multifrontal.h>

#include <algorithm>
#include <memory>

#include "front_schedule.h"
#include "parallel.h"
#include "simd/factor_loops.h"

namespace sievegrad::detail {

class FrontalFactors::Inversion {
 public:
  Inversion(const FrontalFactors& factors, double* out)
      : factors_(factors), tree_(*factors.tree_), out_(out), of_parents_(tree_.fronts.size()) {}

  void invert(int number) {
    const Front& front = tree_.fronts[number];
    const Int pivots = front.pivots;
    const Int rest = front.rest;
    const auto space = std::make_shared<const HostBuffer<double>>(front.size() * front.size());
    const HostBlock z{space->data(), front.size(), front.size(), front.size()};
    const HostBlock z12 = z.part(0, pivots, pivots, rest);
    if (rest > 0) {
      const HostBlock z22 = z.part(pivots, pivots, rest, rest);
      take_from_parent(number, z22);
      const auto find_z12 = [&](int half, const HostBlock& known) {
        const HostBlock panel = factors_.panel(front, half);
        subtract_product(panel.some_columns(pivots, rest), known, z12, {.overwrites = true});
        solve_triangle({.block = panel.some_columns(0, pivots), .is_upper = true}, z12);
      };
      // Z21 is the transpose of the transposed matrix's Z12.
      const bool is_symmetric = factors_.halves_ == 1;
      find_z12(factors_.halves_ - 1, is_symmetric ? z22 : z22.transposed());
      copy_block(z12.transposed(), z.part(pivots, 0, rest, pivots));
      if (!is_symmetric) find_z12(0, z22);
    }
    find_z11(front, z);
    for (const auto [source, row, column] :
         std::span(tree_.entries).subspan(front.first_entry, front.entries)) {
      out_[source] = z(column, row);
    }
    for (int child = front.first_child; child >= 0; child = tree_.fronts[child].next_sibling)
      of_parents_[child] = space;
  }

 private:
  void take_from_parent(int number, const HostBlock& z22) {
    const Front& front = tree_.fronts[number];
    const Int side = tree_.fronts[front.parent].size();
    const HostBlock parent{of_parents_[number]->data(), side, side, side};
    tuned::parallel_ranges(z22.rows, z22.columns, [&](Int begin, Int end) {
      loops_.extract(parent, tree_.rows_in_parent.data() + front.first_row, begin, end, z22);
    });
    of_parents_[number].reset();
  }

  void find_z11(const Front& front, const HostBlock& z) const {
    const Int pivots = front.pivots;
    const HostBlock upper = factors_.panel(front, 0);
    const HostBlock lower = factors_.panel(front, factors_.halves_ - 1).transposed();
    const HostBlock z11 = z.part(0, 0, pivots, pivots);
    for (Int i = 0; i < pivots; ++i) {
      std::fill_n(&z11(i, 0), pivots, 0.0);
      z11(i, i) = 1;
    }
    // A strip of columns is zero above its diagonal, until U is applied. Where Z is symmetric, that
    // part is never computed.
    constexpr Int strip = 96;
    const bool is_symmetric = factors_.halves_ == 1;
    for (Int first = 0; first < pivots; first += strip) {
      const Int width = std::min(strip, pivots - first);
      solve_triangle({lower.part(first, first, pivots - first, pivots - first)},
                     z.part(first, first, pivots - first, width));
      const Int top = is_symmetric ? first : 0;
      const HostBlock own = z.part(top, first, pivots - top, width);
      subtract_product(upper.part(top, pivots, own.rows, front.rest),
                       z.part(pivots, first, front.rest, width), own);
      solve_triangle({.block = upper.part(top, top, own.rows, own.rows), .is_upper = true}, own);
    }
    for (Int i = 0; is_symmetric && i < pivots; ++i) {
      for (Int j = i + 1; j < pivots; ++j) z11(i, j) = z11(j, i);
    }
  }

  const FrontalFactors& factors_;
  const AssemblyTree& tree_;
  const tuned::FactorLoops& loops_ = tuned::factor_loops();
  double* out_;
  /// A front's Z lives until its last child has read it.
  std::vector<std::shared_ptr<const HostBuffer<double>>> of_parents_;
};

void FrontalFactors::selected_inverse(double* out) const {
  Inversion inversion(*this, out);
  tuned::for_each_front(*tree_, tuned::TreeOrder::ParentsFirst,
                        [&](int number) { inversion.invert(number); });
}

}  // namespace sievegrad::detail
