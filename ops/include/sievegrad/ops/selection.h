#pragma once

// Picking and replacing elements by flat positions, by flags or by slices, in any layout. Negative
// positions count from the end.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The elements at row-major positions, as a strided tensor of the index's shape.
Tensor take(const Tensor& x, const Tensor& index);
/// `gather`, where the two broadcast along the other dimensions. Without `dim`, both are flattened.
Tensor take_along_dim(const Tensor& x, const Tensor& indices, std::optional<std::int64_t> dim = {});

/// A strided vector of the elements at which the bool `mask` is true. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);
/// `x` with the first elements of `source` where the bool `mask` is true, in row-major order. A
/// plain sparse `x` needs a sparse mask, and gives the union of their patterns.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);

/// `x` with `value` in the slices along `dim` that `index` lists. It keeps the pattern and the
/// mask, so a plain sparse tensor takes only 0.
Tensor index_fill(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& value);
/// out[index[i]] = source[i] along `dim`. The last one wins.
Tensor index_copy(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source);

/// The two above in place. In a plain strided tensor they cost what they touch. They return `x`.
Tensor index_fill_(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& value);
Tensor index_copy_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source);

}  // namespace sievegrad
#pragma GCC visibility pop
