#pragma once

#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/matrices.h>

#include "inverse.h"

namespace sievegrad::detail {

/// Returns `a`, if it is a floating square matrix without a mask, or a batch of them.
Tensor checked_square(const Tensor& a);

/// The same in a sparse layout. A strided matrix stores every entry, so that each has a gradient.
Tensor square_and_sparse(const Tensor& a);

/// A batch of square matrices in float64. Sparse ones are one block-diagonal matrix. Strided ones
/// have no plan, and their values are [count, side, side].
struct System {
  explicit System(const Tensor& a);

  Int side() const { return shape.back(); }
  /// False without rows, and on the meta device.
  bool has_numbers() const { return count * side() > 0 && !values.device().is_meta(); }

  /// `inverse` is null unless the system has numbers.
  Tensor solve(const std::shared_ptr<const Inverse>& inverse, const Tensor& b, const Tensor& guess,
               bool takes_vectors, std::function<void(const Convergence&)> report = {}) const;

  Shape shape;
  DType dtype;
  Int count;
  MatrixPlan plan;
  Array values;
};

}  // namespace sievegrad::detail
