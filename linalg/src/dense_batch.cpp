#include "dense_batch.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>

#include "system.h"

namespace sievegrad::detail {
namespace {

struct LowerSolve {
  bool transposed;

  static std::string_view name() { return "solve_triangular"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  static Reads reads() { return {{{0, {route::Sum{{1, 2}}}}, {1, {route::Sum{1}}}}}; }
  Array run(const Array& lower, const Array& b) const {
    const Array factors = compute::contiguous(lower);
    Array x = compute::empty(b.shape(), float64, b.device());
    compute::copy_into(b, x);
    for_each_item(x, [&](Int item) {
      const Eigen::Map<ItemMatrix> factor = item_matrix(factors, item);
      if (transposed) {
        factor.transpose().triangularView<Eigen::Upper>().solveInPlace(item_matrix(x, item));
      } else {
        factor.triangularView<Eigen::Lower>().solveInPlace(item_matrix(x, item));
      }
    });
    return x;
  }
  static Saved<2> save(const Array& lower, const Array& /*b*/, const Array& x) {
    return {lower, saved_for(lower, x)};
  }
  Grads vjp(const Array& dx, const Needs& needs, const Array& lower, const Array& x) const {
    const Array db = solve_lower(lower, dx, !transposed);
    if (!needs[0]) return {{}, db};
    return {-lower_part(prim::gemm(transposed ? x : db, prim::transpose(transposed ? db : x))), db};
  }
};

}  // namespace

Array dense_batch(const Tensor& a, bool must_be_square, std::string_view for_sparse) {
  if (a.is_sparse() && !a.is_masked()) {
    fail<LayoutError>(
        "takes a strided matrix, but received a {} one. Call to_dense() first, or {}.", a.layout(),
        for_sparse);
  }
  require_unmasked(a);
  const Array& values = floating_values(must_be_square ? checked_square(a) : a);
  if (a.dim() < 2)
    fail<ShapeError>("the matrix has shape {}, but must have at least two dimensions.", a.shape());
  if (!a.device().is_cpu() && !a.device().is_meta())
    fail<DeviceError>("runs on the CPU. Move the matrix there.");
  const Int items = checked_numel(batch_of(a.shape()));
  return prim::reshape(prim::cast(values, float64), {items, a.size(-2), a.size(-1)});
}

Tensor unbatched(const Array& results, const Tensor& a) {
  const Shape shape = joined(batch_of(a.shape()), part_of(results.shape(), 1, results.rank()));
  return wrap(prim::cast(prim::reshape(results, shape), a.dtype()));
}

Eigen::Map<ItemMatrix> item_matrix(const Array& batch, Int item) {
  const Int rows = batch.size(1);
  const Int columns = batch.size(2);
  return {batch.view().as<double>() + item * rows * columns, rows, columns};
}

void for_each_item(const Array& batch, const std::function<void(Int)>& visit) {
  if (!has_values(batch)) return;
  for (Int item = 0; item < batch.size(0); ++item) {
    check_interrupt();
    visit(item);
  }
}

std::string item_name(const Array& batch, Int item) {
  return batch.size(0) == 1 ? "the matrix" : fmt::format("matrix {} of the batch", item);
}

Array lower_part(const Array& batch, Int diagonal) {
  const Array rows = compute::iota(batch.size(1), batch.device()) + diagonal;
  const Array columns = compute::iota(batch.size(2), batch.device());
  return prim::where(
      prim::compare(CompareOp::LessEqual, columns, compute::reshape(rows, {batch.size(1), 1})),
      batch, 0);
}

Array mirrored_lower(const Array& batch) {
  return lower_part(batch) + prim::transpose(lower_part(batch, -1));
}

Array solve_lower(const Array& lower, const Array& b, bool transposed) {
  return apply(LowerSolve{transposed}, lower, b);
}

}  // namespace sievegrad::detail
