#pragma once

// Shapes and indexing of sparse tensors. Callers have checked the arguments. A result keeps the
// layout where that can hold it; else it is CSR or CSC if that can, else COO.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

Tensor sparse_reshape(const Tensor& x, const Shape& shape);
Tensor sparse_permute(const Tensor& x, const Dims& order);
/// Removes a dimension of size 1. The result is strided if that was the last sparse dimension.
Tensor sparse_squeeze(const Tensor& x, Int dim);
/// At least one of the tensors is sparse, and the first sparse one gives the layout.
Tensor sparse_cat(const std::vector<Tensor>& tensors, Int dim, const Shape& shape, DType dtype);
/// The form for a result of `shape` that is put together from `tensors`. Strided if they all are.
Form common_form(const std::vector<Tensor>& tensors, const Shape& shape);

/// The dimension by which the stored cells are sorted first.
inline Int outermost_dim(const Form& form) {
  return form.batch_dim() == 0 && form.by_column() ? 1 : 0;
}
Tensor sparse_slice(const Tensor& x, const Window& window);
Tensor sparse_index_select(const Tensor& x, Int dim, const Array& positions);

}  // namespace sievegrad::detail
