#pragma once

#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {

/// Sorts a tensor's stored entries, the *terms*, into one group for each element of a reduction's
/// result, so that a reduction is written once for all layouts. It holds no values, so a graph may
/// keep it.
class Grouping {
 public:
  Grouping(const Tensor& x, const Dims& dims, const Shape& shape);

  /// The values, or the mask, in the shape that the other functions take.
  Array terms(const Array& values) const;
  /// The mask of the terms, which is undefined for a plain tensor.
  const Array& present() const { return present_; }
  /// How many elements, stored or not, each group spans.
  Int length() const;
  Int groups() const;

  // For each group, over its present terms. These take float32, float64 and int64.
  Array sum(const Array& terms) const;
  Array product(const Array& terms) const;
  /// Not differentiable.
  Array extreme(ReduceOp op, const Array& terms) const;
  Array counts() const;
  Array any_present() const;

  /// Turns one value for each group into an array that broadcasts to the terms.
  Array spread(const Array& results) const;
  // These give each term's group, and its row-major position among the reduced dimensions.
  Array group_of_each() const;
  Array position_of_each() const;

  /// Turns one value for each group into the tensor that the reduction returns.
  Tensor shaped(const Array& results, const Array& mask) const;

 private:
  bool is_sparse() const { return pattern_.is_sparse(); }

  Pattern pattern_;
  Device device_;
  Shape whole_;
  Dims dims_;
  Shape kept_;  ///< With size 1 at the reduced dimensions.
  Shape result_;
  Groups groups_;
  Array present_;
};

}  // namespace sievegrad::detail
