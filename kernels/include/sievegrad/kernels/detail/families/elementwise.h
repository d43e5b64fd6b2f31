#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/scalar.h>
#include <sievegrad/kernels/detail/op_codes.h>

// Operands have equal shapes and any strides. The formulas are in scalar_math.h.
#define SIEVEGRAD_ELEMENTWISE_KERNELS(KERNEL)                                       \
  /* Converts between any two dtypes. */                                            \
  KERNEL(void copy(const View& in, const View& out))                                \
  KERNEL(void fill(Scalar value, const View& out))                                  \
  KERNEL(void unary(UnaryOp op, const View& in, const View& out))                   \
  KERNEL(void binary(BinaryOp op, const View& a, const View& b, const View& out))   \
  /* `out` is bool. */                                                              \
  KERNEL(void compare(CompareOp op, const View& a, const View& b, const View& out)) \
  KERNEL(void where(const View& condition, const View& a, const View& b, const View& out))
