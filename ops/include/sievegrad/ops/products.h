#pragma once

// Products beside those of matmul.h, in any layouts. Those that sum follow `matmul`'s rules.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// `matmul` of two vectors.
Tensor dot(const Tensor& a, const Tensor& b);
/// `matmul` of a matrix and a vector.
Tensor mv(const Tensor& matrix, const Tensor& vector);

/// The sum of products over each pair of dimensions in the two lists. The result has the other
/// dimensions of `a`, and then those of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b);

/// The Kronecker product: a copy of `b` for each element of `a`, times that element. It has the
/// layout of the first sparse factor, without blocks.
Tensor kron(const Tensor& a, const Tensor& b);

namespace linalg {

/// The cross products of the vectors of three along `dim`. The other dimensions broadcast.
Tensor cross(const Tensor& a, const Tensor& b, std::int64_t dim = -1);

}  // namespace linalg

/// PyTorch has it at its top level too.
using linalg::cross;

}  // namespace sievegrad
#pragma GCC visibility pop
