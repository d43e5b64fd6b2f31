#pragma once

// Eigen matrices in and out. Only plain memory crosses into the library, so this is compiled with
// the host's own flags and its own version of Eigen.

#include <sievegrad/sievegrad.h>

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <limits>

namespace sievegrad {

/// A copy of a dense matrix, array or expression. A vector type gives one dimension.
template <class Derived>
Tensor from_eigen(const Eigen::DenseBase<Derived>& matrix, const TensorOptions& options = {}) {
  using T = typename Derived::Scalar;
  const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> rows =
      matrix.derived().matrix();
  const Shape shape =
      Derived::IsVectorAtCompileTime ? Shape{rows.size()} : Shape{rows.rows(), rows.cols()};
  return from_host(rows.data(), shape, dtype_of<T>, options);
}

/// A copy of a sparse matrix or expression, compressed or not, with its stored zeros: CSR if it is
/// row-major, else CSC.
template <class Derived>
Tensor from_eigen(const Eigen::SparseMatrixBase<Derived>& matrix,
                  const TensorOptions& options = {}) {
  using T = typename Derived::Scalar;
  constexpr bool by_row = Derived::IsRowMajor;
  Eigen::SparseMatrix<T, by_row ? Eigen::RowMajor : Eigen::ColMajor, std::int64_t> packed =
      matrix.derived();
  packed.makeCompressed();
  const auto build = by_row ? sparse_csr_tensor : sparse_csc_tensor;
  return build(from_host(packed.outerIndexPtr(), packed.outerSize() + 1, int64),
               from_host(packed.innerIndexPtr(), packed.nonZeros(), int64),
               from_host(packed.valuePtr(), packed.nonZeros(), dtype_of<T>),
               {packed.rows(), packed.cols()}, options);
}

/// A tensor on the memory of a dense matrix, map or block, which must outlive it.
template <class Matrix>
Tensor share_eigen(Matrix& matrix) {
  constexpr DType dtype = dtype_of<typename Matrix::Scalar>;
  if constexpr (Matrix::IsVectorAtCompileTime) {
    return from_blob(matrix.data(), matrix.size(), dtype, {.strides = Shape{matrix.innerStride()}});
  } else {
    return from_blob(matrix.data(), {matrix.rows(), matrix.cols()}, dtype,
                     {.strides = Shape{matrix.rowStride(), matrix.colStride()}});
  }
}

/// A copy of a strided matrix, or of a vector as one column.
template <class T = float>
Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> to_eigen(const Tensor& x) {
  if (x.dim() != 1 && x.dim() != 2) {
    throw ShapeError("to_eigen: shape " + to_string(x.shape()) + " is not a vector or a matrix.");
  }
  if (x.is_sparse()) {
    throw LayoutError("to_eigen: the tensor is sparse. Use to_eigen_sparse, or call to_dense().");
  }
  const Tensor host = x.detach().to(cpu).to(dtype_of<T>).contiguous();
  using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  if (x.is_masked()) throw LayoutError("to_eigen: the mask would be lost. Call to_tensor(fill).");
  return Eigen::Map<const RowMajor>(host.data<T>(), x.size(0), x.dim() == 2 ? x.size(1) : 1);
}

/// A copy of a sparse tensor's stored entries, or of a strided matrix's nonzeros.
template <class T = float, int Order = Eigen::ColMajor, class StorageIndex = int>
Eigen::SparseMatrix<T, Order, StorageIndex> to_eigen_sparse(const Tensor& x) {
  constexpr bool by_row = Order == Eigen::RowMajor;
  if (x.dim() != 2) {
    throw ShapeError("to_eigen_sparse: shape " + to_string(x.shape()) + " is not a matrix.");
  }
  const Tensor host = x.detach().to_sparse(by_row ? sparse_csr : sparse_csc).to(cpu);
  if (std::max({x.size(0), x.size(1), host.nnz()}) > std::numeric_limits<StorageIndex>::max()) {
    throw ValueError("to_eigen_sparse: the matrix is too large for its index type. Use int64_t.");
  }
  const auto offsets =
      (by_row ? host.crow_indices() : host.ccol_indices()).to_vector<StorageIndex>();
  const auto indices = (by_row ? host.col_indices() : host.row_indices()).to_vector<StorageIndex>();
  const auto values = host.values().to_vector<T>();
  return Eigen::Map<const Eigen::SparseMatrix<T, Order, StorageIndex>>(
      x.size(0), x.size(1), host.nnz(), offsets.data(), indices.data(), values.data());
}

}  // namespace sievegrad
