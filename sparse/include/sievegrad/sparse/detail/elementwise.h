#pragma once

// These rules say which elementwise operations keep unstored entries at zero, and give the patterns
// of their results.

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

inline bool is_sparse(const Operand& x) { return !x.is_number() && x.tensor().is_sparse(); }

[[noreturn]] void refuse_to_fill(const Tensor& x);

/// Refuses a function of the sparse `x` that does not take zero to zero.
void check_keeps_zero(UnaryFunction f, const Tensor& x);

// These give the pattern of `a op b`, where at least one operand is sparse. They throw if the
// result would not be zero at the unstored entries.
Pattern result_pattern(BinaryOp op, const Operand& a, const Operand& b);
/// With `swapped` it is the pattern of `b op a`, but still in `a`'s layout.
Pattern result_pattern(CompareOp op, const Operand& a, const Operand& b, bool swapped);
/// The pattern of `where(condition, a, b)`, where at least one operand is sparse.
Pattern selection_pattern(const Tensor& condition, const Operand& a, const Operand& b);

/// a * b for sparse tensors that are cut into different cells, or broadcast. Entries that only one
/// stores are never multiplied, so the zeros that fill up the result's cells stay zero beside NaN.
Tensor multiply_entries(const Tensor& a, const Tensor& b, DType dtype);

}  // namespace sievegrad::detail
