#pragma once

// Softmax, reductions and running sums over present entries, as in compute.h.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// Softmax, or its logarithm, over each row's stored values.
Array row_softmax(bool log, const Structure& rows, const Array& x);
/// The gradient of `row_softmax`, from its result `y`.
Array row_softmax_backward(bool log, const Structure& rows, const Array& y, const Array& dy);

/// Softmax, or its logarithm, along the last dimension. Scores count as -infinity where the mask is
/// false. The mask may be undefined.
Array softmax(bool log, const Array& x, const Array& mask);
/// The gradient of `softmax`, from its result `y`. `dy` is zero where the mask is false.
Array softmax_backward(bool log, const Array& y, const Array& dy, const Array& mask);

/// As `reduce` on a floating or int64 `x`, with `neutral` where the mask is false.
Array masked_reduce(ReduceOp op, const Array& x, const Array& mask, Scalar neutral,
                    const Dims& dims);

/// The running sums within each line of a floating or int64 vector. Lines lie between the int64
/// `offsets`.
Array running_sums(const Array& x, const Array& offsets, bool backwards);

}  // namespace sievegrad::detail::compute
