#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

/// Converts between float16 and float32 with the processor's own instructions. Null for other
/// dtypes, and for targets without them.
MapLoop float16_loop(DType from, DType to);

}  // namespace sievegrad::detail::tuned
