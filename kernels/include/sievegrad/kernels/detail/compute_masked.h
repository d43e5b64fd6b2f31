#pragma once

// Softmax, reductions and running sums over present entries, as in compute.h.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// Softmax, or its logarithm, over the stored values of each row of the CSR matrix `rows`, or if
/// that is strided along the last dimension. Only there may the mask be defined: scores count as
/// -infinity where it is false, and `dy` is zero. With a `dy`, `x` is the softmax and the result is
/// its gradient.
Array softmax(bool log, const Array& x, const Array& mask, const Pattern& rows,
              const Array& dy = {});

/// As `reduce` on a floating or int64 `x`, with `neutral` where the mask is false.
Array masked_reduce(ReduceOp op, const Array& x, const Array& mask, Scalar neutral,
                    const Dims& dims);

/// The running sums within each line of a floating or int64 vector. Lines lie between the int64
/// `offsets`.
Array running_sums(const Array& x, const Array& offsets, bool backwards);

}  // namespace sievegrad::detail::compute
