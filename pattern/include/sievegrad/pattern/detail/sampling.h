#pragma once

#include <sievegrad/core/detail/array.h>

namespace sievegrad::detail {

/// A uniformly random set of `count` keys below `limit` that are not among the ascending `taken`,
/// in ascending order. Time and memory follow `count` and `taken`, not `limit`.
Array sample_free_keys(const Array& taken, Int limit, Int count);

}  // namespace sievegrad::detail
