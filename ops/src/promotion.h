#pragma once

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/array_or_number.h>
#include <sievegrad/kernels/detail/op_codes.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/detail/scaled_term.h>

namespace sievegrad::detail {

/// The dtype of a tensor made from a number.
DType default_dtype(Scalar number);

/// A dtype in which elements of `a` and `b` keep their order. Their promoted one may round
/// integers.
DType comparison_type(DType a, DType b);

/// `x` in `dtype`, if it is a tensor. Values that an integer dtype cannot hold are refused.
Operand promoted(const Operand& x, DType dtype);

/// `x` in the dtype in which a result of `dtype` is computed, so that only the last step rounds.
Tensor widened(const Tensor& x, DType dtype);

/// An operand of an elementwise primitive that computes in `dtype`: a tensor's values on `pattern`
/// (see `values_on`), or a number. A number that does not fit the dtype is refused, and so are
/// values that do not fit an integer one. Halves are not cast to float32, since kernels read them.
struct ElementwiseOperand {
  ElementwiseOperand(const Operand& x, const Pattern& pattern, DType dtype);
  operator ArrayOrNumber() const { return {array, number}; }

  Array array;  ///< Undefined for a number.
  Scalar number;
};

/// The same as an array of exactly `dtype`. A number gives one without dimensions.
Array operand_values(const Operand& x, const Pattern& pattern, DType dtype, Device device);

/// `a op b` for operands of any layout and dtype, as a public operation.
Tensor arithmetic(BinaryOp op, const Operand& a, const Operand& b);
/// A function of unary_functions.def, for a tensor of any layout and dtype.
Tensor unary_result(UnaryFunction f, const Tensor& x);

/// The whole body of an operation that is one row of unary_functions.def, or one BinaryOp.
Tensor call_unary(const Operation<Tensor, const Tensor&>& operation, UnaryFunction f,
                  const Tensor& x);
Tensor call_binary(const Operation<Tensor, const Operand&, const Operand&>& operation, BinaryOp op,
                   const Operand& a, const Operand& b);

/// A function and a method, with a twin such as `exp_` that writes in place.
inline constexpr Traits with_twin(in::Top, in::Method, in::InPlaceMethod);
inline constexpr Traits pointwise(with_twin, shapes::on_pattern, Domain::All);
inline constexpr Traits pairwise(with_twin, shapes::broadcast);

}  // namespace sievegrad::detail
