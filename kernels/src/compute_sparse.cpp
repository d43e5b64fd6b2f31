#include <sievegrad/kernels/detail/compute.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

SparseMatrix sparse_matrix(const Pattern& pattern, const Array& contiguous_values) {
  return {compressed_rows(pattern), contiguous_values.view().data, pattern.by_column()};
}

}  // namespace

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

Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias) {
  Array y = empty_in_order_of(x, pattern.rows());
  if (!has_values(y)) return y;
  backend(x.device())
      .spmm(sparse_matrix(pattern, contiguous(values)), x.view(),
            data_of(contiguous_if_defined(bias)), y.view());
  return y;
}

Array sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  if (pattern.by_column()) return sddmm(pattern.transposed(), v, u);
  Array out = empty(pattern.stored(), u.dtype(), u.device());
  if (has_values(out)) {
    backend(u.device()).sddmm(compressed_rows(pattern), u.view(), v.view(), out.view());
  }
  return out;
}

SpmmGradients spmm_backward(const Pattern& pattern, const Array& values, const Array& x,
                            const Array& dy) {
  if (pattern.stored() == 0 || !has_values(x)) {
    return {zeros(values.shape(), x.dtype(), x.device()), zeros(x.shape(), x.dtype(), x.device())};
  }
  SpmmGradients grads{empty(values.shape(), x.dtype(), x.device()),
                      empty_in_order_of(x, x.size(0))};
  backend(x.device())
      .spmm_backward(sparse_matrix(pattern, contiguous(values)), x.view(), dy.view(),
                     grads.values.view(), grads.x.view());
  return grads;
}

}  // namespace sievegrad::detail::compute
