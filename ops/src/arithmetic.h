#pragma once

#include <sievegrad/core/tensor.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

/// `a op b` for operands of any layout and dtype, as a public operation.
Tensor arithmetic(BinaryOp op, const Operand& a, const Operand& b);

}  // namespace sievegrad::detail
