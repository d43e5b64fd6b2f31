// Small strided matrices are inverted a whole batch at once. A product with an inverse is only
// accurate for a well-conditioned matrix, so the others are factorised one by one, on the CPU.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>

#include "elimination.h"
#include "inverse.h"

namespace sievegrad::detail {
namespace {

/// Whether each item of [batch, rows, columns] has a true element.
Array any_in_item(const Array& mask) {
  const Array counts = compute::reduce(ReduceOp::Sum, compute::cast(mask, float32), {1, 2});
  return compute::compare(CompareOp::NotEqual, compute::reshape(counts, mask.size(0)), 0);
}

/// The items on which refinement with the inverses X may gain fewer than seven digits a round.
/// For any positive v, the largest (M v)_i / v_i bounds the spectral radius of M. Here M is
/// |I - X A| plus the effect of rounding, and v is chosen to undo a poor scaling of the columns.
Array is_ill_conditioned(const Array& matrices, const Array& inverses) {
  const Array sizes = absolute(matrices);
  const Array inverse_sizes = absolute(inverses);
  const Array v = compute::gemm(inverse_sizes, compute::reduce(ReduceOp::Sum, sizes, 2));
  const Array identity = identity_matrix(matrices.size(1), matrices.device());
  const Array errors = compute::gemm(absolute(identity - compute::gemm(inverses, matrices)), v) +
                       compute::gemm(inverse_sizes, compute::gemm(sizes, v)) * 0x1p-46;
  // NaN counts as ill-conditioned too.
  const Array is_small = compute::compare(CompareOp::Less, errors / v, 0x1p-23);
  return any_in_item(compute::compare(CompareOp::Equal, is_small, false));
}

/// Some items of a batch, factorised on the CPU.
class FactorisedItems {
 public:
  FactorisedItems() = default;
  FactorisedItems(const Array& matrices, const Array& is_chosen, DType dtype)
      : items_(compute::nonzero(is_chosen)),
        inverse_(items_.size(0) == 0 ? nullptr : lu_inverse_of_items(matrices, items_, dtype)) {}

  /// Overwrites their part of the solutions `x`.
  void solve_into(const Array& b, bool transposed, const Array& x) const {
    if (!inverse_) return;
    const Array own = compute::transfer(compute::gather(b, items_), cpu);
    const Array solved =
        inverse_(compute::reshape(own, {own.size(0) * own.size(1), own.size(2)}), transposed, {});
    compute::scatter_into(compute::transfer(compute::reshape(solved, own.shape()), x.device()),
                          items_, x);
  }

 private:
  Array items_;
  Inverse inverse_;
};

class SmallInverses {
 public:
  SmallInverses(const Array& matrices, DType dtype) : matrices_(matrices), dtype_(dtype) {
    inverses_ = Elimination(matrices, true).inverses;
    is_ill_ = is_ill_conditioned(matrices, inverses_);
    ill_ = {matrices, is_ill_, dtype};
  }

  Array operator()(const Array& stacked, bool transposed,
                   const IterationControl& /*control*/) const {
    const Array matrices = transposed ? matrices_.transposed() : matrices_;
    const Array inverses = transposed ? inverses_.transposed() : inverses_;
    const Array b =
        compute::reshape(stacked, {matrices.size(0), matrices.size(1), stacked.size(1)});
    const Array rough = compute::gemm(inverses, b);
    // A product with the inverse leaves a larger residual than substitution would, until refined.
    const Array x =
        compute::contiguous(rough + compute::gemm(inverses, b - compute::gemm(matrices, rough)));
    // That falls short where the terms of some rows dwarf those of others. The small shift is for
    // rows whose unknowns should all be zero, and whose terms are nothing but rounding.
    const Array sizes = absolute(x);
    const Array terms = compute::gemm(absolute(matrices),
                                      sizes + compute::reduce(ReduceOp::Max, sizes, 1) * 0x1p-40);
    const Array misfits = any_in_item(
        compute::compare(CompareOp::Less, terms * 1e-13, absolute(b - compute::gemm(matrices, x))));
    const Array only_misfit = compute::compare(CompareOp::Less, is_ill_, misfits);
    FactorisedItems(matrices_, only_misfit, dtype_).solve_into(b, transposed, x);
    ill_.solve_into(b, transposed, x);
    return compute::reshape(x, stacked.shape());
  }

 private:
  Array matrices_;
  DType dtype_;
  Array inverses_;
  Array is_ill_;
  FactorisedItems ill_;
};

}  // namespace

Inverse small_inverses(const Array& matrices, DType dtype) {
  return SmallInverses(matrices, dtype);
}

}  // namespace sievegrad::detail
