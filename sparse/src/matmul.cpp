#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {
namespace {

Pattern with_same_rows(const Pattern& pattern, const Form& form) {
  return pattern_from_rows(pattern.structure().offsets, pattern.structure().indices, form);
}

/// Stacks the grid as if each block were a scalar, so the plan's order counts blocks.
MatrixPlan stack_block_items(const Pattern& pattern, const Shape& other_batch, bool swapped) {
  const Form& form = pattern.form();
  const Pattern grid = with_same_rows(pattern, form.without_blocks().with_shape(form.grid()));
  const auto [matrix, order] = matrix_plan(grid, other_batch, swapped);
  const Shape block = (swapped ? form.transposed() : form).blocksize;
  const Form stacked{matrix.by_column() ? sparse_bsc : sparse_bsr,
                     {matrix.rows() * block[0], matrix.columns() * block[1]},
                     0,
                     block};
  return {with_same_rows(matrix, stacked), order};
}

SparseSource blocks_behind(const Tensor& a, bool swapped) {
  const Pattern& pattern = pattern_of(a);
  if (a.dim() != 2 || !pattern.form().has_blocks()) return {};
  return {swapped ? pattern.transposed() : pattern, edge_of(values_of(a)).node.get()};
}

/// `x` is a matrix, into which a batch of `other_batch` has been stacked.
Array times_stacked(const Tensor& a, const Shape& other_batch, bool swapped, const Array& x,
                    const Array& bias) {
  const Pattern& pattern = pattern_of(a);
  if (runs_on_blocks(pattern, a.dtype())) {
    const Tensor matrix = block_matrix(a, other_batch, swapped);
    const Array column = bias.defined() ? prim::reshape(bias, {bias.size(0), 1}) : bias;
    return prim::spmm(pattern_of(matrix), values_of(matrix), x, column);
  }
  if (a.layout() == sparse_semi_structured) {
    return prim::spmm(swapped ? pattern.transposed() : pattern, values_of(a), x, bias);
  }
  const MatrixPlan plan = matrix_plan(pattern, other_batch, swapped);
  return prim::spmm(plan.matrix, matrix_values(plan, a), x, bias, {}, blocks_behind(a, swapped));
}

}  // namespace

Array matrix_values(const MatrixPlan& plan, const Tensor& x) {
  return prim::gather(flat_values(x), plan.order);
}

bool runs_on_blocks(const Pattern& pattern, DType dtype) {
  if (!pattern.is_sparse()) return false;
  const Form& form = pattern.form();
  return form.has_blocks() && form.dense_dim == 0 && is_floating_point(dtype) &&
         compute::supports(pattern.device(),
                           BlockFormat{form.blocksize[0], form.blocksize[1], dtype});
}

Tensor block_matrix(const Tensor& a, const Shape& other_batch, bool swapped) {
  const Pattern& pattern = pattern_of(a);
  const Array blocks = swapped ? prim::transpose(values_of(a)) : values_of(a);
  if (a.dim() == 2) return wrap(blocks, swapped ? pattern.transposed() : pattern);
  const auto build = [&] { return stack_block_items(pattern, other_batch, swapped); };
  const Int variant = 2 * broadcast_variant(other_batch) + (swapped ? 1 : 0);
  const MatrixPlan& plan = pattern.plan(variant, build);
  return wrap(prim::gather(blocks, plan.order), plan.matrix);
}

Tensor filter_matrix(const Tensor& weight, Int groups) {
  const Pattern& pattern = pattern_of(weight);
  const Placement& placement = pattern.plan(groups, [&] {
    const Shape& shape = pattern.shape();
    const Int per_group = product(shape, 1, shape.size());
    const Coordinates all = coordinates(pattern);
    Coordinates at = unravel(ravel(all, shape), {shape[0], per_group});
    const Array group =
        compute::binary(BinaryOp::FloorDivide, at.along[0], std::max<Int>(shape[0] / groups, 1));
    at.along[1] = at.along[1] + group * per_group;
    return place(at, {sparse_csr, {shape[0], per_group * groups}}, IndexMap::Sources::Distinct);
  });
  return placed(flat_values(weight), placement);
}

Stacking::Stacking(const Shape& sparse, const Shape& strided) {
  const Int batch_rank = broadcast_shapes(batch_of(sparse), batch_of(strided)).size();
  sparse_ = padded(sparse, batch_rank + 2);
  strided_ = padded(strided, batch_rank + 2);
  Dims side_by_side;
  for (Int d = 0; d < batch_rank; ++d) {
    (sparse_[d] == 1 ? side_by_side : order_).push_back(d);
    if (d >= sparse_.size() - sparse.size())
      other_batch_.push_back(sparse_[d] == 1 ? 1 : strided_[d]);
  }
  order_.push_back(batch_rank);
  row_dims_ = order_.size();
  order_ = joined(joined(order_, side_by_side), batch_rank + 1);
}

Array Stacking::stack(const Array& x) const {
  const Shape sizes = permuted(strided_, order_);
  return prim::reshape(prim::permute(prim::reshape(x, strided_), order_),
                       {product(sizes, 0, row_dims_), product(sizes, row_dims_, sizes.size())});
}

Array Stacking::unstack(const Array& y, Int rows) const {
  const Shape shape =
      joined(broadcast_shapes(batch_of(sparse_), batch_of(strided_)), {rows, strided_.back()});
  return prim::permute(prim::reshape(y, permuted(shape, order_)), inverse_permutation(order_));
}

Array sparse_times_strided(const Tensor& a, bool swapped, const Array& x, const Array& bias) {
  if (a.dim() == 2 && x.rank() == 2) return times_stacked(a, {}, swapped, x, bias);
  const Stacking stacking(a.shape(), x.shape());
  return stacking.unstack(
      times_stacked(a, stacking.other_batch(), swapped, stacking.stack(x), bias),
      a.size(swapped ? -1 : -2));
}

Array sampled_product(const Pattern& pattern, const Array& u, const Array& v) {
  const bool are_matrices = u.rank() == 2 && v.rank() == 2 && pattern.shape().size() == 2;
  if (pattern.form().is_semi_structured() || (are_matrices && runs_on_blocks(pattern, u.dtype()))) {
    return prim::sddmm(pattern, u, v);
  }
  const Shape batch = batch_of(pattern.shape());
  const Shape v_batch = padded(batch_of(v.shape()), batch.size());
  const MatrixPlan plan = matrix_plan(pattern, v_batch);
  const Int width = u.shape().back();
  const Array every_u = prim::expand(u, joined(batch, {u.size(u.rank() - 2), width}));
  const Array dots = prim::sddmm(plan.matrix, prim::reshape(every_u, {plan.matrix.rows(), width}),
                                 prim::reshape(v, {plan.matrix.columns(), width}));
  return values_of(placed(dots, {pattern, plan.order}));
}

}  // namespace sievegrad::detail
