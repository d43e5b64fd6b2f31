#pragma once

// The earlier names of some functions of compute::, for the callers that have yet to move.

#include <sievegrad/kernels/detail/compute_masked.h>
#include <sievegrad/kernels/detail/compute_sparse_algebra.h>

namespace sievegrad::detail::fused {

using compute::running_sums;
using detail::Factor;
inline constexpr auto product_rows = compute::spgemm_pattern;
inline constexpr auto contract = compute::spgemm_values;

}  // namespace sievegrad::detail::fused
