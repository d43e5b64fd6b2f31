#pragma once

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

/// Sorts a tensor's stored entries, the *terms*, into one group for each element of a reduction's
/// result, so that a reduction is written once for all layouts. It holds no values, so a graph may
/// keep it.
class Grouping {
 public:
  Grouping(const Tensor& x, const Dims& dims, const Shape& shape);

  /// The values, or the mask, in the shape that the other functions take.
  Array terms(const Array& values) const;
  /// The terms of `x` as the kernels take them: integers as int64, and halves as they are.
  Array terms_of(const Tensor& x) const;
  /// Each term's group, for a sparse tensor.
  const IndexMap& map() const { return map_; }
  /// How many elements, stored or not, each group spans.
  Int length() const;
  Int groups() const;

  /// Turns one value for each group into an array that broadcasts to the terms.
  Array spread(const Array& results) const;
  // These give each term's group, and its row-major position among the reduced dimensions.
  Array group_of_each() const;
  Array position_of_each() const;

  /// Turns one value for each group into the tensor that the reduction returns.
  Tensor shaped(const Array& results, const Array& mask = {}) const;

 protected:
  bool is_sparse() const { return pattern_.is_sparse(); }

  Pattern pattern_;
  Device device_;
  Shape whole_;
  Dims dims_;
  Shape kept_;  ///< With size 1 at the reduced dimensions.
  Shape result_shape_;
  Pattern result_pattern_;
  IndexMap map_;
};

/// Reduces a sparse tensor over the ascending `dims`, unstored zeros included, to `shape`. The
/// result is strided, unless it is COO with two or more sparse dimensions left.
Tensor sparse_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape);

/// Like `sparse_reduce`, but gives the row-major position among `dims` of the first largest or
/// smallest element.
Tensor sparse_arg_reduce(ReduceOp op, const Tensor& x, const Dims& dims, const Shape& shape);

/// The elements at the `positions` that `sparse_arg_reduce` gave, in their shape and layout.
Tensor sparse_pick(const Tensor& x, const Dims& dims, const Tensor& positions);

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
