#pragma once

// Splitting, moving and broadcasting dimensions, in any layout. As in shaping.h, a strided tensor
// gives a view, unless tensors are joined.

#include <sievegrad/ops/shaping.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Splits `dim` into `sizes`, one of which may be -1.
Tensor unflatten(const Tensor& x, std::int64_t dim, const Shape& sizes);
/// Moves each dimension in `source` to its `destination`. The others keep their order.
Tensor movedim(const Tensor& x, const Dims& source, const Dims& destination);

/// Windows of `size`, `step` apart along `dim`, whose elements become a last dimension. It is a
/// view of a strided tensor even where the windows overlap, and a COO copy from a sparse one.
Tensor unfold(const Tensor& x, std::int64_t dim, std::int64_t size, std::int64_t step);

/// The common shape under NumPy's rules.
Shape broadcast_shapes(const std::vector<Shape>& shapes);
/// Each tensor, expanded to the common shape.
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors);

/// How `meshgrid` orders its dimensions.
enum class GridIndexing : std::uint8_t {
  Ij,  ///< Vector k runs along dimension k.
  Xy,  ///< The first two run along columns and rows.
};
/// Each vector, expanded along the dimensions of all the others.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors,
                             GridIndexing indexing = GridIndexing::Ij);

/// These add dimensions of size 1 where there are too few. A vector becomes [1, n] or [1, n, 1].
inline Tensor atleast_1d(const Tensor& x) { return x.dim() < 1 ? unsqueeze(x, 0) : x; }
inline Tensor atleast_2d(const Tensor& x) { return x.dim() < 2 ? unsqueeze(atleast_1d(x), 0) : x; }
inline Tensor atleast_3d(const Tensor& x) { return x.dim() < 3 ? unsqueeze(atleast_2d(x), 2) : x; }

/// Joins vectors end to end, and anything larger along dimension 1.
Tensor hstack(const std::vector<Tensor>& tensors);
/// Joins along dimension 0, where a vector is a row.
Tensor vstack(const std::vector<Tensor>& tensors);

/// PyTorch's other names for the same operations.
inline Tensor broadcast_to(const Tensor& x, const Shape& shape) { return expand(x, shape); }
inline Tensor expand_as(const Tensor& x, const Tensor& other) { return expand(x, other.shape()); }
inline Tensor reshape_as(const Tensor& x, const Tensor& other) { return reshape(x, other.shape()); }
inline Tensor view_as(const Tensor& x, const Tensor& other) { return view(x, other.shape()); }
inline Tensor moveaxis(const Tensor& x, const Dims& source, const Dims& destination) {
  return movedim(x, source, destination);
}
inline Tensor swapaxes(const Tensor& x, std::int64_t axis0, std::int64_t axis1) {
  return transpose(x, axis0, axis1);
}
inline Tensor concat(const std::vector<Tensor>& tensors, std::int64_t dim = 0) {
  return cat(tensors, dim);
}
inline Tensor concatenate(const std::vector<Tensor>& tensors, std::int64_t dim = 0) {
  return cat(tensors, dim);
}

}  // namespace sievegrad
#pragma GCC visibility pop
