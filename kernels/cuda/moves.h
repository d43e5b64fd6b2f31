#pragma once

#include "gpu.h"

namespace sievegrad::detail::gpu {

/// The quick forms of `copy`, within one dtype: a single run of memory, or a matrix transposed.
/// False if neither applies.
bool copy_without_converting(Gpu& gpu, const View& in, const View& out);

}  // namespace sievegrad::detail::gpu
