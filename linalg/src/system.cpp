#include "system.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {
namespace {

/// X = A^-1 B, where A is `values` on `matrix`, or with `transposed` A^-T B. Without a pattern,
/// `values` is [batch, n, n].
struct Solve {
  std::shared_ptr<const Inverse> inverse;
  Pattern matrix;
  bool transposed = false;
  IterationControl control{};

  static std::string_view name() { return "solve"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& /*values*/, const Array& b) const {
    if (!has_values(b)) return compute::clone(b);
    return (*inverse)(b.alias(), transposed, control);
  }
  static Saved<2> save(const Array& values, const Array& /*b*/, const Array& x) {
    return {values, saved_for(values, x)};
  }
  Grads vjp(const Array& dx, const Needs& needs, const Array& values, const Array& x) const {
    const Array db = apply(Solve{inverse, matrix, !transposed}, values, dx);
    if (!needs[0]) return {{}, db};
    if (matrix.is_sparse())
      return {-prim::sddmm(transposed ? matrix.transposed() : matrix, db, x), db};
    const Shape items{values.size(0), values.size(1), x.size(1)};
    const Array left = prim::reshape(transposed ? x : db, items);
    return {prim::gemm(-left, prim::transpose(prim::reshape(transposed ? db : x, items))), db};
  }
};

}  // namespace

Tensor checked_square(const Tensor& a) {
  check_floating(a);
  require_unmasked(a);
  if (a.dim() < 2 || a.size(-1) != a.size(-2)) {
    fail<ShapeError>("the matrix has shape {}, but must be square.", a.shape());
  }
  return a;
}

Tensor square_and_sparse(const Tensor& a) {
  return checked_square(a).is_sparse() ? a : assemble(entries_of(a), {sparse_csr, a.shape()});
}

System::System(const Tensor& a)
    : shape(a.shape()),
      dtype(a.dtype()),
      count(checked_numel(batch_of(shape))),
      plan(a.is_sparse() ? matrix_plan(pattern_of(a), batch_of(shape)) : MatrixPlan{}),
      values(prim::cast(a.is_sparse() ? matrix_values(plan, a)
                                      : prim::reshape(values_of(a), {count, side(), side()}),
                        float64)) {}

Tensor System::solve(const std::shared_ptr<const Inverse>& inverse, const Tensor& b,
                     const Tensor& guess, bool takes_vectors,
                     std::function<void(const Convergence&)> report) const {
  const Int side = shape.back();
  const Array& given = strided_values(b);
  const bool is_vector =
      b.dim() == 1 || (takes_vectors && b.shape() == part_of(shape, 0, shape.size() - 1));
  const Shape columns = is_vector ? joined(b.shape(), 1) : b.shape();
  if (columns.size() < 2 || columns[columns.size() - 2] != side) {
    fail<ShapeError>("a matrix of shape {} needs a right-hand side with {} rows, not {}.", shape,
                     side, b.shape());
  }
  const Shape full = broadcast_shapes(joined(part_of(shape, 0, shape.size() - 1), 1), columns);
  const Shape result = is_vector ? part_of(full, 0, full.size() - 1) : full;
  const Stacking stacking(shape, full);
  Array start;
  if (guess.defined()) {
    const Array wide = project_gradient(
        guess.detach(), wrap(compute::zeros({}, float64, b.device()).broadcast(result)),
        "the guess");
    start = stacking.stack(compute::reshape(wide, full));
  }
  const Array stacked =
      stacking.stack(prim::expand(prim::reshape(prim::cast(given, float64), columns), full));
  const Array x =
      apply(Solve{inverse, plan.matrix, false, {start, std::move(report)}}, values, stacked);
  return wrap(prim::cast(prim::reshape(stacking.unstack(x, side), result), dtype));
}

}  // namespace sievegrad::detail
