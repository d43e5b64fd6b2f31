#pragma once

// What the dense factorisations share. A *batch* is a float64 array of [items, rows, columns], on
// the CPU or the meta device.

#include <sievegrad/autograd/detail/reads.h>
#include <sievegrad/core/detail/tensor_impl.h>

#include <Eigen/Core>
#include <functional>

namespace sievegrad::detail {

/// What a primitive of [items, rows, columns] reads, each of whose results may read its whole item.
inline Reads reads_by_item() { return {{{0, {route::Sum{{1, 2}}}}}}; }

/// The matrices of a strided tensor as a batch. `for_sparse` is the way out for a sparse one.
Array dense_batch(const Tensor& a, bool must_be_square, std::string_view for_sparse);
/// Results of [items, ...] with the batch dimensions and the dtype of `a`.
Tensor unbatched(const Array& results, const Tensor& a);

using ItemMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
/// One matrix of a contiguous batch, on the batch's memory.
Eigen::Map<ItemMatrix> item_matrix(const Array& batch, Int item);
/// Visits the number of each matrix, unless the batch has no values.
void for_each_item(const Array& batch, const std::function<void(Int)>& visit);
/// "the matrix", or "matrix 3 of the batch", for messages.
std::string item_name(const Array& batch, Int item);

// These are differentiable.
/// Keeps the entries with column - row <= `diagonal`, and zeroes the others.
Array lower_part(const Array& batch, Int diagonal = 0);
/// The symmetric matrices that have the batch's lower triangles.
Array mirrored_lower(const Array& batch);
/// L^-1 B, or with `transposed` L^-T B, where L is the lower triangle of `lower`.
Array solve_lower(const Array& lower, const Array& b, bool transposed);

}  // namespace sievegrad::detail
