#pragma once

#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/ops/detail/number_range.h>
#include <sievegrad/ops/detail/scaled_term.h>

namespace sievegrad::detail {

/// The dtype of a tensor made from a number.
DType default_dtype(Scalar number);

/// A dtype in which elements of `a` and `b` keep their order. Their promoted one may round
/// integers.
DType comparison_type(DType a, DType b);

/// Whether `dtype` is of `source`'s kind or a higher one.
bool can_cast(DType source, DType dtype);

/// `x` in `dtype`, if it is a tensor. Values that an integer dtype cannot hold are refused.
Operand promoted(const Operand& x, DType dtype);

/// The device of the first operand that is a tensor.
Device device_of(const Operand& a, const Operand& b);

/// An operand's values on `pattern` (see `values_on`), in `dtype`. A number gives a 0-d array.
/// A number that does not fit is refused, and so are values that do not fit an integer dtype.
Array operand_values(const Operand& x, const Pattern& pattern, DType dtype, Device device);

}  // namespace sievegrad::detail
