#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/scalar.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail {

/// An input of an elementwise kernel: a view, or one number that stands at every position.
struct ViewOrNumber {
  ViewOrNumber(const View& elements) : view(&elements) {}
  ViewOrNumber(Scalar value) : number(value) {}

  const View* view = nullptr;  ///< Null for a number.
  Scalar number;               ///< The type that the kernel computes in holds it exactly.
};

}  // namespace sievegrad::detail

// Views have equal shapes and any strides. The formulas are in scalar_math.h and
// unary_functions.def. The views of a call have one dtype, except that float32 and the half types,
// which are all computed in float32, may meet in any kernel but `where`.
#define SIEVEGRAD_ELEMENTWISE_KERNELS(KERNEL)                                                     \
  /* Converts between any two dtypes. */                                                          \
  KERNEL(void copy(const View& in, const View& out))                                              \
  KERNEL(void fill(Scalar value, const View& out))                                                \
  KERNEL(void unary(UnaryFunction f, const View& in, const View& out))                            \
  /* dy f'(x) in floating dtypes, where `read` is x or f(x), as the function's row says. */       \
  KERNEL(void unary_gradient(UnaryFunction f, const View& dy, const View& read, const View& out)) \
  KERNEL(void binary(BinaryOp op, ViewOrNumber a, ViewOrNumber b, const View& out))               \
  /* `out` is bool, and at least one input is a view. */                                          \
  KERNEL(void compare(CompareOp op, ViewOrNumber a, ViewOrNumber b, const View& out))             \
  KERNEL(void where(const View& condition, ViewOrNumber a, ViewOrNumber b, const View& out))
