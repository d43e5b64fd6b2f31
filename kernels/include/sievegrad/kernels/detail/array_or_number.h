#pragma once

#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/scalar.h>

namespace sievegrad::detail {

/// An operand of an elementwise function. A number stands at every position and reaches the kernel
/// by value, so it costs no memory and no launch. Like a string_view, this does not own its array.
class ArrayOrNumber {
 public:
  ArrayOrNumber(const Array& array) : array_(&array) {}
  ArrayOrNumber(Scalar number) : number_(number) {}
  template <class T>
  requires std::is_arithmetic_v<T> ArrayOrNumber(T number) : number_(number) {}
  /// The array if it is defined, and else the number.
  ArrayOrNumber(const Array& array, Scalar number)
      : array_(array.defined() ? &array : nullptr), number_(array.defined() ? Scalar() : number) {}

  bool is_number() const { return array_ == nullptr; }
  const Array& array() const { return *array_; }
  /// Zero for an array.
  Scalar number() const { return number_; }

 private:
  const Array* array_ = nullptr;
  Scalar number_;
};

}  // namespace sievegrad::detail
