#pragma once

// Which elementwise operations keep unstored entries at zero, and on which pattern they land.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

[[noreturn]] void refuse_to_fill(const Tensor& x);

/// Refuses a function of the sparse `x` that does not take zero to zero.
void check_keeps_zero(UnaryOp op, const Tensor& x);

/// The pattern of `a op b`, at least one of which is sparse. Refuses what would fill it.
Pattern result_pattern(BinaryOp op, const Operand& a, const Operand& b);

}  // namespace sievegrad::detail
