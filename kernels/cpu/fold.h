#pragma once

#include <sievegrad/kernels/detail/backend.h>

#include <functional>

namespace sievegrad::detail::tuned {

/// Writes `count` consecutive terms, from the one at `first`.
using Stage = std::function<void(Int first, Int count, char* to)>;

/// Reduces [outer, count, inner] terms, which `stage` makes a cache's worth at a time, to `out`.
/// The terms have the dtype of `out`, and there is at least one.
void fold_staged(ReduceOp op, const Shape& shape, const Stage& stage, const View& out);

}  // namespace sievegrad::detail::tuned
