#pragma once

// Shapes and indexing, in any layout. Unless stated, a strided tensor gives a view. A sparse one
// keeps its layout where that can hold the result; else it is CSR or CSC if that can, else COO.
// Where a copy stands for a view, a write to it is an error for as long as the original exists.
//
// A sparse tensor shares its values with a reshape that keeps their order, and with a swap of its
// two compressed dimensions. Its other slices and shapes are copies. A `clone()` of such a copy, or
// a leaf or a module's buffer that is made of it, is a tensor of its own and may be written to.

#include <sievegrad/core/tensor.h>

#include <optional>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad {

/// One size may be -1, which stands for the rest. Copies where the strides leave no choice.
Tensor reshape(const Tensor& x, const Shape& shape);
/// `reshape`, which throws where it would copy.
Tensor view(const Tensor& x, const Shape& shape);
/// Merges the dimensions from `start_dim` to `end_dim`, as `reshape` does.
Tensor flatten(const Tensor& x, std::int64_t start_dim = 0, std::int64_t end_dim = -1);
/// Drops `dim` if its size is 1; without `dim`, every such dimension.
Tensor squeeze(const Tensor& x, std::optional<std::int64_t> dim = {});
/// The same for several dimensions.
Tensor squeeze_dims(const Tensor& x, const std::optional<Dims>& dims);
/// `squeeze_dims`. It is a template so that a single number picks the overload above.
template <class = void>
Tensor squeeze(const Tensor& x, const Dims& dims) {
  return squeeze_dims(x, dims);
}
/// Inserts a dimension of size 1 at `dim`.
Tensor unsqueeze(const Tensor& x, std::int64_t dim);
/// Broadcasts to `shape`, in which -1 keeps a size.
Tensor expand(const Tensor& x, const Shape& shape);
/// Swaps two dimensions. Swapping the compressed ones turns CSR into CSC and BSR into BSC, and
/// shares memory. COO is sorted again, so its values are copied.
Tensor transpose(const Tensor& x, std::int64_t dim0, std::int64_t dim1);
/// Dimension i of the result is dimension `dims[i]` of `x`.
Tensor permute(const Tensor& x, const Dims& dims);

/// Python's slicing along `dim`: negative bounds count from the end, and bounds are clipped.
Tensor slice(const Tensor& x, std::int64_t dim, const Slice& range);
/// `length` positions from `start`, which must all exist.
Tensor narrow(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t length);
/// One position, without its dimension.
Tensor select(const Tensor& x, std::int64_t dim, std::int64_t position);
/// A copy of the positions along `dim` that the int32 or int64 vector `index` lists.
Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index);

/// A copy of the tensors, joined along `dim`, in the layout of the first that is sparse. An empty
/// vector is passed over, whatever the shape of the others. Beside a sparse tensor, every element
/// of a strided one is stored.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim = 0);
/// A copy of the tensors, joined along a new dimension `dim`.
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim = 0);

}  // namespace sievegrad
#pragma GCC visibility pop
