#pragma once

// From a dtype to the C++ type that holds it on the host.

#include <sievegrad/core/scalar.h>
#include <sievegrad/kernels/detail/scalar_math.h>

#include <Eigen/Core>
#include <type_traits>

namespace sievegrad::detail {

template <class T>
inline constexpr bool is_half_type =
    std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;

/// The type in which elements of type `T` are computed.
template <class T>
using Computed = std::conditional_t<is_half_type<T>, float, T>;

template <class T>
Computed<T> widen(T element) {
  return static_cast<Computed<T>>(element);
}

template <class T, class From>
T narrow(From value) {
  return static_cast<T>(math::convert<Computed<T>>(value));
}

template <class T>
T narrow(Scalar number) {
  return number.dtype() == float64 ? narrow<T>(number.to_double())
                                   : narrow<T>(number.to<std::int64_t>());
}

/// Calls `body(T{})` for the element type of a floating dtype.
template <class Body>
void with_floating_type(DType dtype, const Body& body) {
  if (dtype == float16) return body(Eigen::half{});
  if (dtype == bfloat16) return body(Eigen::bfloat16{});
  if (dtype == float32) return body(float{});
  body(double{});
}

template <class Body>
void with_index_type(DType dtype, const Body& body) {
  if (dtype == int32) return body(std::int32_t{});
  body(std::int64_t{});
}

template <class Body>
void with_type(DType dtype, const Body& body) {
  if (dtype == boolean) return body(bool{});
  if (dtype == uint8) return body(std::uint8_t{});
  if (dtype == int8) return body(std::int8_t{});
  if (is_floating_point(dtype)) return with_floating_type(dtype, body);
  with_index_type(dtype, body);
}

}  // namespace sievegrad::detail
