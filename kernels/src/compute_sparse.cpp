#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/tuning_table.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

SparseMatrix sparse_matrix(const Pattern& pattern, const Array& contiguous_values) {
  return {compressed_rows(pattern), contiguous_values.view().data, pattern.by_column()};
}

/// Whether the product goes by way of a dense one.
bool expands(BlockKernel kernel, const Pattern& pattern, const Array& dense, Tuning given = {}) {
  if (!properties(dense.device()).has_routes) return false;
  if (!given.empty()) return given[0] != 0;
  Backend& kernels = backend(dense.device());
  const BlockProblem problem = unstructured_problem(kernel, pattern, dense);
  const KernelParameter route = kernels.parameters(problem)[0];
  if (route.choices.size() == 1) return false;
  const std::vector<Int> stored = stored_tuning(kernels, problem);
  return (stored.empty() ? route.usual : stored[0]) != 0;
}

}  // namespace

BlockProblem unstructured_problem(BlockKernel kernel, const Pattern& pattern, const Array& dense) {
  const SparseMatrix a{compressed_rows(pattern), nullptr, pattern.by_column()};
  BlockProblem problem = problem_of(kernel, as_blocks(a, dense.dtype()), dense.view());
  problem.is_unstructured = true;
  return problem;
}

Array empty_in_order_of(const Array& x, Int rows) {
  if (is_column_major(x.view()))
    return empty({x.size(1), rows}, x.dtype(), x.device()).transposed();
  return empty({rows, x.size(1)}, x.dtype(), x.device());
}

CompressedRows compressed_rows(const Structure& structure) {
  return {.rows = structure.rows,
          .columns = structure.columns,
          .stored = structure.indices.size(0),
          .index_dtype = structure.indices.dtype(),
          .offsets = structure.offsets.view().data,
          .indices = structure.indices.view().data,
          .plans = &structure.plans};
}

Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias,
           Tuning tuning) {
  Array y = empty_in_order_of(x, pattern.rows());
  if (!has_values(y)) return y;
  const Array packed = contiguous(values);
  const SparseMatrix a = sparse_matrix(pattern, packed);
  if (!expands(BlockKernel::Spmm, pattern, x, tuning)) {
    backend(x.device()).spmm(a, x.view(), data_of(contiguous_if_defined(bias)), y.view());
    return y;
  }
  Epilogue epilogue;
  if (bias.defined()) epilogue.addend = bias.restrided(y.shape(), {bias.strides()[0], 0}).view();
  backend(x.device()).expanded_spmm(as_blocks(a, x.dtype()), x.view(), epilogue, y.view());
  return y;
}

Array sddmm(const Pattern& pattern, const Array& u, const Array& v, Tuning tuning) {
  if (pattern.by_column()) return sddmm(pattern.transposed(), v, u, tuning);
  Array out = empty(pattern.stored(), u.dtype(), u.device());
  if (!has_values(out)) return out;
  Backend& kernels = backend(u.device());
  if (expands(BlockKernel::Sddmm, pattern, v, tuning)) {
    kernels.expanded_sddmm(u.view(), v.view(), as_blocks(sparse_matrix(pattern, out), u.dtype()));
  } else {
    kernels.sddmm(compressed_rows(pattern), u.view(), v.view(), out.view());
  }
  return out;
}

SpmmGradients spmm_backward(const Pattern& pattern, const Array& values, const Array& x,
                            const Array& dy) {
  if (pattern.stored() == 0 || !has_values(x)) {
    return {zeros(values.shape(), x.dtype(), x.device()), zeros(x.shape(), x.dtype(), x.device())};
  }
  if (properties(x.device()).has_routes &&
      (expands(BlockKernel::Spmm, pattern.transposed(), dy) ||
       (pattern.by_column() ? expands(BlockKernel::Sddmm, pattern.transposed(), dy)
                            : expands(BlockKernel::Sddmm, pattern, x)))) {
    return {sddmm(pattern, dy, x), spmm(pattern.transposed(), values, dy, {})};
  }
  SpmmGradients grads{empty(values.shape(), x.dtype(), x.device()),
                      empty_in_order_of(x, x.size(0))};
  backend(x.device())
      .spmm_backward(sparse_matrix(pattern, contiguous(values)), x.view(), dy.view(),
                     grads.values.view(), grads.x.view());
  return grads;
}

void mend_spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& mask,
               const Array& y) {
  if (!has_values(y)) return;
  backend(y.device())
      .mend_spmm(sparse_matrix(pattern, contiguous(values)), x.view(), mask.view(), y.view());
}

void mend_dots(const Pattern& pattern, const Array& u, const Array& v, const Array& mask,
               const Array& dots) {
  if (!has_values(dots)) return;
  Backend& kernels = backend(dots.device());
  if (!pattern.is_sparse())
    return kernels.mend_dots(nullptr, u.view(), v.view(), mask.view(), dots.view());
  const SparseMatrix sampled = sparse_matrix(pattern, dots);
  kernels.mend_dots(&sampled, u.view(), v.view(), mask.view(), dots.view());
}

}  // namespace sievegrad::detail::compute
