#pragma once

// Operations along one dimension that keep the shape. Callers have checked dimensions and dtypes.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

#include <functional>

namespace sievegrad::detail {

/// Running sums of the present entries of a masked tensor, or of a plain strided one.
Tensor running_sums(const Tensor& x, Int dim);

/// An associative, elementwise function of an earlier and a later term.
using Fold = std::function<Array(const Array&, const Array&)>;
/// The same with `fold` in place of the sum. Folding `neutral` with a term gives that term.
Tensor running_fold(const Tensor& x, Int dim, Scalar neutral, const Fold& fold);

/// The largest or smallest present entry so far, and its last position. NaN wins.
std::pair<Tensor, Tensor> running_extremes(ReduceOp op, const Tensor& x, Int dim);

/// Gives each absent entry the last present one before it. A sparse line then stores every
/// position from its first entry on.
Tensor filled_forward(const Tensor& x, Int dim);

}  // namespace sievegrad::detail
