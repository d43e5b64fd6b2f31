#pragma once

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The dtype of a tensor made from a number.
DType default_dtype(Scalar number);

/// PyTorch's rule: a number or a 0-d tensor counts only if it is of a higher kind (bool, integer,
/// floating) than the operands with dimensions.
DType result_type(const Operand& a, const Operand& b);

/// Whether `dtype` is of `source`'s kind or a higher one.
bool can_cast(DType source, DType dtype);

/// Whether a number is in the range of an integer dtype. Any number fits the other dtypes.
bool fits(Scalar number, DType dtype);
void check_fits(Scalar number, DType dtype);

/// `x` in `dtype`, if it is a tensor.
Operand promoted(const Operand& x, DType dtype);

/// The device of the first operand that is a tensor.
Device device_of(const Operand& a, const Operand& b);

/// An operand's values on `pattern` (see `values_on`), in `dtype`. A number gives a 0-d array.
Array operand_values(const Operand& x, const Pattern& pattern, DType dtype, Device device);

}  // namespace sievegrad::detail
