#pragma once

// Matrix products, in any layouts.
// A product of a sparse and a strided factor needs a floating dtype. The exception is 2:4 in int8,
// whose result is int32, as the bias of `linear` and the input of `addmm` must then be. float16 and
// bfloat16 are summed in float32, and rounded once. With AVX512-BF16, the block kernels treat
// subnormal bfloat16 numbers as zero where the summed side of a block is even.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The matrix product, with NumPy's rules for vectors and batches, in any layouts. Unstored entries
/// count as zero even against NaN. Two sparse factors give a sparse result, in the left one's
/// layout; else it is strided. With masks, it sums the terms whose factors are both present, and is
/// present where there is one. If the left of two sparse factors has blocks, the result's blocks
/// get the width of the right one's, or 1.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `matmul` of two equally long batches of matrices.
Tensor bmm(const Tensor& a, const Tensor& b);

/// out[i, j] = a[i] b[j], for two vectors. It is sparse if either of them is.
Tensor outer(const Tensor& a, const Tensor& b);

/// A sum of products of plain strided tensors, in Einstein's notation, such as "bij,bjk->bik". It
/// takes "...", diagonals, and sizes of 1 that broadcast. The smallest products are formed first.
Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands);

/// The options of `addmm`.
struct AddmmOptions {
  double beta = 1;
  double alpha = 1;
  /// A plain strided tensor of the result's shape and dtype, with any strides, which then gets the
  /// result and is returned. No gradient can be recorded for it.
  Tensor out{};
};

/// beta x input + alpha x (mat1 mat2), for matrices, with `input` broadcast. It is sparse if all
/// three are. With beta 0, `input`'s values are not read. The block kernels apply both factors
/// before they write the result, and write straight into `out` unless it overlaps an operand.
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
             const AddmmOptions& options = {});

/// The factors of `baddbmm`.
struct BaddbmmOptions {
  double beta = 1;
  double alpha = 1;
};

/// `addmm` for two equally long batches of matrices.
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
               const BaddbmmOptions& options = {});

/// input weight^T + bias, for `input` of [..., in] and `weight` of [out, in] in any layouts, and a
/// strided `bias` of [out] or undefined.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

}  // namespace sievegrad
#pragma GCC visibility pop
