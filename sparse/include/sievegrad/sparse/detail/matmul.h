#pragma once

// Products in any sparse layout, with batches. Callers have checked shapes and dtypes, and operands
// have at least two dimensions.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>
#include <sievegrad/pattern/detail/matrices.h>

namespace sievegrad::detail {

/// The values of `x` in the order of the plan's matrix.
Array matrix_values(const MatrixPlan& plan, const Tensor& x);

/// Whether the pattern's device has block kernels for it. If not, `matrix_plan` expands it.
bool runs_on_blocks(const Pattern& pattern, DType dtype);

/// The matrix of `matrix_plan`, still in blocks, with its values.
Tensor block_matrix(const Tensor& a, const Shape& other_batch, bool swapped);

/// A convolution's sparse weight of [outputs, channels / groups, taps...], as the CSR matrix that
/// multiplies the patches. The matrix is block-diagonal if there are several groups.
Tensor filter_matrix(const Tensor& weight, Int groups);

/// Turns a batched product into one product of matrices. Strided items that meet different sparse
/// items are stacked vertically, and those that meet the same one lie side by side.
class Stacking {
 public:
  /// Takes the shapes of both operands.
  Stacking(const Shape& sparse, const Shape& strided);

  /// What `matrix_plan` needs to know of the strided batch.
  const Shape& other_batch() const { return other_batch_; }
  Array stack(const Array& x) const;
  /// Splits the product of the stacked matrices into a batch, whose items have `rows` rows.
  Array unstack(const Array& y, Int rows) const;

 private:
  Shape strided_;  ///< With the result's rank, as is `sparse_`.
  Shape sparse_;
  Shape other_batch_;
  Dims order_;  ///< Of the dimensions when stacked.
  Int row_dims_ = 0;
};

/// a x for a strided `x`, or with `swapped` a^T x. `bias` has a value for each row, or is
/// undefined.
Array sparse_times_strided(const Tensor& a, bool swapped, const Array& x, const Array& bias = {});

/// The product of two sparse tensors, in the layout of `a`.
Tensor sparse_times_sparse(const Tensor& a, const Tensor& b);

/// The values of u v^T on `pattern`. Their batches broadcast to the pattern's.
Array sampled_product(const Pattern& pattern, const Array& u, const Array& v);

/// The largest or smallest a[i, k] x[k, j] over the stored k of each row; 0 for an empty row.
Array extreme_products(ReduceOp op, const Tensor& a, const Array& x);

}  // namespace sievegrad::detail
