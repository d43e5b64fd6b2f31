#pragma once

// Which elementwise operations keep unstored entries at zero, and on which pattern they land.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

inline bool is_sparse(const Operand& x) { return !x.is_number() && x.tensor().is_sparse(); }

[[noreturn]] void refuse_to_fill(const Tensor& x);

/// Refuses a function of the sparse `x` that does not take zero to zero.
void check_keeps_zero(UnaryOp op, const Tensor& x);

// The pattern of `a op b`, at least one of which is sparse. These refuse what would fill it.
Pattern result_pattern(BinaryOp op, const Operand& a, const Operand& b);
/// With `swapped`, that of `b op a`, still in `a`'s layout.
Pattern result_pattern(CompareOp op, const Operand& a, const Operand& b, bool swapped);
/// That of `where`, any of whose operands is sparse.
Pattern selection_pattern(const Tensor& condition, const Operand& a, const Operand& b);

/// a * b for sparse tensors that are cut into different cells, or broadcast. Entries that only one
/// stores are never multiplied, so the zeros that fill up the result's cells stay zero beside NaN.
Tensor multiply_entries(const Tensor& a, const Tensor& b, DType dtype);

}  // namespace sievegrad::detail
