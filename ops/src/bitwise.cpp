#include <sievegrad/ops/bitwise.h>
#include <sievegrad/ops/comparison.h>

#include "promotion.h"

namespace sievegrad {

using namespace detail;

const Operation bitwise_and_op(bitwise_and, "bitwise_and(input, other)",
                               "input & other, of integers or bools.", pairwise);
Tensor bitwise_and(const Operand& a, const Operand& b) {
  return call_binary(bitwise_and_op, BinaryOp::BitwiseAnd, a, b);
}

const Operation bitwise_or_op(bitwise_or, "bitwise_or(input, other)",
                              "input | other, of integers or bools.", pairwise);
Tensor bitwise_or(const Operand& a, const Operand& b) {
  return call_binary(bitwise_or_op, BinaryOp::BitwiseOr, a, b);
}

const Operation bitwise_xor_op(bitwise_xor, "bitwise_xor(input, other)",
                               "input ^ other, of integers or bools.", pairwise);
Tensor bitwise_xor(const Operand& a, const Operand& b) {
  return call_binary(bitwise_xor_op, BinaryOp::BitwiseXor, a, b);
}

const Operation bitwise_left_shift_op(bitwise_left_shift, "bitwise_left_shift(input, other)",
                                      "input << other, of integers.", pairwise);
Tensor bitwise_left_shift(const Operand& a, const Operand& b) {
  return call_binary(bitwise_left_shift_op, BinaryOp::ShiftLeft, a, b);
}

const Operation bitwise_right_shift_op(bitwise_right_shift, "bitwise_right_shift(input, other)",
                                       "input >> other, of integers. The sign stays.", pairwise);
Tensor bitwise_right_shift(const Operand& a, const Operand& b) {
  return call_binary(bitwise_right_shift_op, BinaryOp::ShiftRight, a, b);
}

const Operation bitwise_not_op(bitwise_not, "bitwise_not(input)", "~input, of integers or bools.",
                               with_twin, shapes::of_input, tags::Fills);
Tensor bitwise_not(const Tensor& x) {
  return bitwise_not_op.call(x, [&] {
    return x.dtype() == boolean ? logical_not(x) : bitwise_xor(x, x.dtype() == uint8 ? 255 : -1);
  });
}

}  // namespace sievegrad
