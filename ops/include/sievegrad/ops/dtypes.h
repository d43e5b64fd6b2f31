#pragma once

// The ranges of the dtypes, and the rules by which operations combine them.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The dtype of floating numbers for which no other is asked: of new tensors and layers, and of
/// what integers give when they are divided or meet a floating number. At first it is float32.
DType get_default_dtype();
/// Sets that dtype for all threads. It takes any floating dtype. An exported program keeps the one
/// that it was exported under.
void set_default_dtype(DType dtype);

/// The result of `finfo`.
struct FloatInfo {
  std::int64_t bits;
  double eps;  ///< The distance from 1 to the next number.
  double min;
  double max;
  double smallest_normal;
};
/// The range and precision of a floating dtype.
FloatInfo finfo(DType dtype = get_default_dtype());

/// The result of `iinfo`.
struct IntegerInfo {
  std::int64_t bits;
  std::int64_t min;
  std::int64_t max;
};
/// The range of an integer dtype. It refuses bool.
IntegerInfo iinfo(DType dtype);

/// The dtype of a + b, by PyTorch's rule: a number or a 0-d tensor counts only if it is of a higher
/// kind (bool, integer, floating) than the operands with dimensions.
DType result_type(const Operand& a, const Operand& b);

/// Whether `dtype` is of `source`'s kind or a higher one, so that a write in place may convert.
bool can_cast(DType source, DType dtype);

}  // namespace sievegrad
#pragma GCC visibility pop
