#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/detail/host_types.h>

namespace sievegrad::detail {

/// The i-th element of a view in row-major order, whatever its strides.
template <class T>
T& element(const View& view, Int i) {
  Int offset = 0;
  for (Int d = view.shape.size() - 1; d >= 0; --d) {
    offset += i % view.shape[d] * view.strides[d];
    i /= view.shape[d];
  }
  return view.as<T>()[offset];
}

template <class T>
T& element(const View& view, Int i, Int j) {
  return view.as<T>()[i * view.strides[0] + j * view.strides[1]];
}

template <class T>
T& element(const View& view, Int i, Int j, Int k) {
  return view.as<T>()[i * view.strides[0] + j * view.strides[1] + k * view.strides[2]];
}

/// Converts `value` to the view's dtype, and makes it the i-th element.
inline void set_element(const View& view, Int i, Scalar value) {
  with_type(view.dtype, [&]<class T>(T) { element<T>(view, i) = narrow<T>(value); });
}

inline Int index_at(const void* indices, DType dtype, Int i) {
  return dtype == int32 ? static_cast<const std::int32_t*>(indices)[i]
                        : static_cast<const Int*>(indices)[i];
}

/// The type in which the reference sums elements of type `T`. Integers wrap.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

template <class T>
Total<T> term(T element) {
  return static_cast<Total<T>>(+widen(element));
}

template <class T>
double dot_of_rows(const View& u, Int u_row, const View& v, Int v_row) {
  double total = 0;
  for (Int j = 0; j < u.shape[1]; ++j) {
    total += term(element<T>(u, u_row, j)) * term(element<T>(v, v_row, j));
  }
  return total;
}

}  // namespace sievegrad::detail
