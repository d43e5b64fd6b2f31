#pragma once

// The `alpha` of a + alpha b and a - alpha b.

#include <sievegrad/ops/dtypes.h>

namespace sievegrad::detail {

/// alpha b, computed in `dtype`, which is that of the sum, or in float32 for a half type. In b's
/// own dtype the product could wrap or round where the sum does not.
Operand scaled_term(const Operand& b, Scalar alpha, DType dtype);

}  // namespace sievegrad::detail
