#pragma once

// Operations on the bits of integers and bools, by the rules of elementwise.h. On sparse tensors,
// "and" behaves as `*` does, "or" and "xor" as `maximum`, and a shift keeps the pattern.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Not, and, or and exclusive or of each bit.
Tensor bitwise_not(const Tensor& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
/// Shifts by `count` bits. They refuse bools. A count that is negative or too large shifts all bits
/// out.
Tensor bitwise_left_shift(const Operand& a, const Operand& count);
Tensor bitwise_right_shift(const Operand& a, const Operand& count);

/// The first four as operators.
inline Tensor operator~(const Tensor& x) { return bitwise_not(x); }
inline Tensor operator&(const Tensor& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Tensor& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Tensor& a, const Operand& b) { return bitwise_xor(a, b); }

}  // namespace sievegrad
#pragma GCC visibility pop
