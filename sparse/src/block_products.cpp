#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute_blocks.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/block_products.h>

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

}  // namespace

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

}  // namespace sievegrad::detail
