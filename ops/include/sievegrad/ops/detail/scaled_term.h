#pragma once

// The `alpha` of a + alpha b and a - alpha b.

#include <sievegrad/core/tensor.h>

namespace sievegrad::detail {

/// The dtype of a + b, by PyTorch's rule: a number or a 0-d tensor counts only if it is of a higher
/// kind (bool, integer, floating) than the operands with dimensions.
DType result_type(const Operand& a, const Operand& b);

/// alpha b, computed in `dtype`, which is that of the sum, or in float32 for a half type. In b's
/// own dtype the product could wrap or round where the sum does not.
Operand scaled_term(const Operand& b, Scalar alpha, DType dtype);

}  // namespace sievegrad::detail
