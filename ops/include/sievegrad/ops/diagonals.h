#pragma once

// Diagonals and triangles. Diagonal 0 is the main one, and positive ones lie above it.

#include <sievegrad/ops/creation.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The elements at (i, i + offset) of two dimensions, which become the last one: a view of a
/// strided tensor, and a COO copy from a sparse one.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t dim1 = 0,
                std::int64_t dim2 = 1);

/// The reverse: matrices with the last dimension of `x` along a diagonal. They are COO for a sparse
/// tensor, and absent off that diagonal for a masked one.
Tensor diag_embed(const Tensor& x, std::int64_t offset = 0, std::int64_t dim1 = -2,
                  std::int64_t dim2 = -1);
/// `diag_embed` of a vector, or a copy of the `diagonal` of a matrix.
Tensor diag(const Tensor& x, std::int64_t diagonal = 0);
/// The sum of a matrix's main diagonal.
Tensor trace(const Tensor& x);

/// Writes `value` to the elements whose coordinates are all equal, and returns `x`. With `wrap`,
/// the diagonal of a tall matrix starts again after skipping a row. A plain sparse matrix must
/// store its whole diagonal, unless the value is 0.
Tensor fill_diagonal_(const Tensor& x, Scalar value, bool wrap = false);

/// The entries on and below a diagonal of the last two dimensions, in `x`'s layout.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
/// Those on and above it.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

/// The [2, count] coordinates of the entries that `tril` keeps, in row-major order; int64 by
/// default.
Tensor tril_indices(std::int64_t rows, std::int64_t columns, std::int64_t offset = 0,
                    const TensorOptions& options = {});
/// The same for `triu`.
Tensor triu_indices(std::int64_t rows, std::int64_t columns, std::int64_t offset = 0,
                    const TensorOptions& options = {});

/// Matrices along a diagonal, where a vector or a number is one row. The result has the layout of
/// the first that is sparse, and stores every element of a strided one.
Tensor block_diag(const std::vector<Tensor>& tensors);

namespace sparse {

/// The options of `diags`.
struct DiagsOptions {
  /// Unset: the square that the first diagonal fits.
  std::optional<Shape> shape{};
  Layout layout = sparse_csr;
  std::optional<Shape> blocksize{};
};

/// A matrix that stores each strided vector along the diagonal of that offset. One element is
/// repeated to fill its diagonal. Differentiable.
Tensor diags(const std::vector<Tensor>& diagonals, const std::vector<std::int64_t>& offsets,
             const DiagsOptions& options = {});

/// PyTorch's form of `diags`, in which each row of `diagonals` is aligned with the matrix's
/// columns: out[j - offsets[d], j] = diagonals[d, j].
Tensor spdiags(const Tensor& diagonals, const std::vector<std::int64_t>& offsets, const Shape& size,
               Layout layout = sparse_coo);

/// The identity matrix.
Tensor eye(std::int64_t size, Layout layout = sparse_csr, const TensorOptions& options = {});

}  // namespace sparse
}  // namespace sievegrad
#pragma GCC visibility pop
