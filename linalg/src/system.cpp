#include "system.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/pattern/detail/relations.h>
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
  Int count;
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
    const Array db = apply(Solve{inverse, matrix, count, !transposed}, values, dx);
    if (!needs[0]) return {{}, db};
    if (matrix.is_sparse())
      return {-prim::sddmm(transposed ? matrix.transposed() : matrix, db, x), db};
    const Shape items = by_item(x);
    const Array left = prim::reshape(transposed ? x : db, items);
    return {prim::gemm(-left, prim::transpose(prim::reshape(transposed ? db : x, items))), db};
  }

  /// dX = A^-1 (dB - dA X). A batch of tangents of B alone is one solve with more columns.
  Arrays jvp(const Application& call, const Arrays& tangents, const Shape& batch) const {
    if (!batch.empty() && tangents[0].defined()) return {};
    const Array& x = call.outputs[0];
    Array right = tangents[1];
    if (const Array& da = tangents[0]; da.defined()) {
      const Array product =
          matrix.is_sparse()
              ? prim::spmm(transposed ? matrix.transposed() : matrix, da, x)
              : prim::gemm(transposed ? prim::transpose(da) : da, prim::reshape(x, by_item(x)));
      right = ArrayOrNumber(right, 0) - prim::reshape(product, x.shape());
    }
    const Array wide = prim::reshape(right, {x.size(0), x.size(1) * checked_numel(batch)});
    const Array solved = apply(Solve{inverse, matrix, count, transposed}, call.inputs[0], wide);
    return {prim::reshape(solved, right.shape())};
  }

  /// Each column of each item is a system of its own.
  Reads reads(std::span<const Array> inputs) const {
    const Array& b = inputs[1];
    const Shape items = by_item(b);
    const auto spread = [&](const Path& path, Int columns) {
      return path.then(route::Pick{Part({count, 1, columns}).broadcast(items)})
          .then(route::Reshape{b.shape()});
    };
    const Path of_matrix = matrix.is_sparse()
                               ? Path{0,
                                      {route::SegmentSum{elements_in({b.size(0), 1}, matrix)},
                                       route::Reshape{{count, items[1], 1}}, route::Sum{1}}}
                               : Path{0, {route::Sum{{1, 2}}}};
    return {{spread(of_matrix, 1), spread({1, {route::Reshape{items}, route::Sum{1}}}, b.size(1))}};
  }

  Shape by_item(const Array& x) const {
    return {count, x.size(0) / std::max<Int>(count, 1), x.size(1)};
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
      apply(Solve{inverse, plan.matrix, count, false, {start, std::move(report)}}, values, stacked);
  return wrap(prim::cast(prim::reshape(stacking.unstack(x, side), result), dtype));
}

}  // namespace sievegrad::detail
