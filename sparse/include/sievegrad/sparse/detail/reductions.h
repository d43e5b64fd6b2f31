#pragma once

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

/// Reduces a sparse tensor over the ascending `dims`, unstored zeros included, to `shape`. The
/// result is strided, unless it is COO with two or more sparse dimensions left.
Tensor sparse_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape);

/// Like `sparse_reduce`, but gives the row-major position among `dims` of the first largest or
/// smallest element.
Tensor sparse_arg_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape);

/// The elements at the `positions` that `sparse_arg_reduce` gave, in their shape and layout.
Tensor sparse_pick(const Tensor& x, const Dims& dims, const Tensor& positions);

/// The pattern of a reduction's result, and the element of it that each stored scalar goes to.
struct Groups {
  IndexMap map;
  Pattern pattern;
};
Groups reduction_groups(const Pattern& pattern, const Dims& dims, const Shape& shape);

/// Like `sparse_reduce`, but gives the sum of the squared distances from the mean.
Tensor sparse_spread(const Tensor& x, const Dims& dims, const Shape& shape);

/// Softmax, or its logarithm, over the stored entries along `dim`.
Tensor stored_softmax(bool log, const Tensor& x, Int dim);

/// How many entries `map` sends to each of its sources, as int64.
Array group_sizes(const IndexMap& map);

namespace prim {

/// out[s] = the largest or smallest x[i] whose source is s, or 0 if there is none. Groups smaller
/// than `length` are filled up with zeros, which take their share of a tie's gradient.
Array segment_extreme(ReduceOp op, const Array& x, const IndexMap& map, Int length = 0);

}  // namespace prim
}  // namespace sievegrad::detail
