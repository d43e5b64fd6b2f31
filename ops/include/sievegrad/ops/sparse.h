#pragma once

#include <sievegrad/ops/creation.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// A matrix of `size` whose row i has the entries from `crow_indices[i]` up to `crow_indices[i +
/// 1]` of `col_indices` and `values`. Indices are int32 or int64, and are checked and copied.
/// Columns are sorted and duplicates summed, differentiably; values already in that order are
/// shared. With `requires_grad` the result is a new leaf.
Tensor sparse_csr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, const Shape& size,
                         const TensorOptions& options = {});

/// As `sparse_csr_tensor`, column by column.
Tensor sparse_csc_tensor(const Tensor& ccol_indices, const Tensor& row_indices,
                         const Tensor& values, const Shape& size,
                         const TensorOptions& options = {});

namespace sparse {

struct RandomOptions {
  Layout layout = sparse_csr;
  DType dtype = float32;
  Device device{};
  bool requires_grad = false;
};

/// Standard normal values at round(density x rows x columns) uniformly random positions, in time
/// and memory that follow that count.
Tensor random(const Shape& size, double density, const RandomOptions& options = {});

/// `matmul` of two matrices, one of them sparse.
Tensor mm(const Tensor& a, const Tensor& b);

struct SampledOptions {
  double beta = 1;
  double alpha = 1;
};

/// beta x input + alpha x (mat1 mat2) at the entries that the sparse `input` stores, on its
/// pattern. The whole product is never formed. With beta 0, `input`'s values are not read.
Tensor sampled_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                     const SampledOptions& options = {});

}  // namespace sparse
}  // namespace sievegrad
#pragma GCC visibility pop
