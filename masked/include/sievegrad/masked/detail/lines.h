#pragma once

// Operations along one dimension that keep the shape. Callers have checked dimensions and dtypes.

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// Running sums of the present entries of a masked tensor, or of a plain strided one.
Tensor running_sums(const Tensor& x, Int dim);

/// Gives each absent entry the last present one before it. A sparse line then stores every
/// position from its first entry on.
Tensor filled_forward(const Tensor& x, Int dim);

}  // namespace sievegrad::detail
