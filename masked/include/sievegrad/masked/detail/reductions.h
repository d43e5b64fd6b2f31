#pragma once

// These reduce the present entries along the ascending `dims`, to `shape`. An entry of the result
// is present if one of its terms is. The layout is the one that `sparse_reduce` would give.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

Tensor masked_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape);

/// The first largest or smallest term's row-major position among the reduced dimensions.
Tensor masked_arg_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape);

/// How many terms are present, as a plain int64 tensor.
Tensor count_present(const Tensor& x, const Dims& dims, const Shape& shape);

// These two take plain tensors too, though only strided ones have positions.
/// The median is the lower of two middle terms, or the first NaN if there is one.
Tensor median_of(const Tensor& x, const Dims& dims, const Shape& shape);
Tensor median_position(const Tensor& x, const Dims& dims, const Shape& shape);

/// out[s] = the product of the terms of a vector whose source is s, or 0 if there is none.
Array segment_products(const Array& terms, const IndexMap& map);

}  // namespace sievegrad::detail
