#pragma once

// The number type that operations take beside tensors.

#include <sievegrad/core/dtype.h>

#include <concepts>
#include <cstdint>

#pragma GCC visibility push(default)
namespace sievegrad {

/// A plain number that remembers whether it is a bool, an integer or floating point.
class Scalar {
 public:
  /// Any C++ number converts implicitly. The default is the integer 0.
  Scalar() = default;
  Scalar(bool value) : real_(value ? 1 : 0), integer_(value ? 1 : 0), dtype_(boolean) {}
  Scalar(std::integral auto value)
      : real_(static_cast<double>(value)), integer_(static_cast<std::int64_t>(value)) {}
  Scalar(std::floating_point auto value) : real_(static_cast<double>(value)), dtype_(float64) {}

  /// bool, int64 or float64.
  DType dtype() const { return dtype_; }
  /// The number as a double.
  double to_double() const { return real_; }

  /// The number, converted to `T` by a `static_cast`.
  template <class T>
  T to() const {
    return dtype_ == float64 ? static_cast<T>(real_) : static_cast<T>(integer_);
  }

 private:
  double real_ = 0;
  std::int64_t integer_ = 0;
  DType dtype_ = int64;
};

}  // namespace sievegrad
#pragma GCC visibility pop
