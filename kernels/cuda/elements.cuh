#pragma once

// How kernels read and write elements. Those for any strides are compiled for three computed types
// (float, double and Int) and take the stored dtype at run time, which keeps the build short.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <sievegrad/kernels/detail/scalar_math.h>

#include "launch.cuh"

namespace sievegrad::detail::gpu {

/// Integer results wrap, so working in 64 bits and cutting gives what the narrow type would.
template <class T>
using Computed = std::conditional_t<std::is_integral_v<T>, Int,
                                    std::conditional_t<std::is_same_v<T, double>, double, float>>;

template <class T>
__device__ Computed<T> widen(T element) {
  return static_cast<Computed<T>>(element);
}

template <class T, class From>
__device__ T narrow(From value) {
  return static_cast<T>(math::convert<std::conditional_t<std::is_class_v<T>, float, T>>(value));
}

/// Elements that move together, in instructions of up to 16 bytes.
template <class T, int Count = 16 / sizeof(T)>
struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) Vector {
  static constexpr int size = Count;
  T items[Count];
};

/// Calls `body` with `data` as a pointer to its dtype, which must be one that is computed in `C`.
template <class C, class Body>
__device__ __forceinline__ void with_elements(void* data, DType dtype, const Body& body) {
  if constexpr (std::is_same_v<C, double>) {
    body(static_cast<double*>(data));
  } else if constexpr (std::is_same_v<C, float>) {
    if (dtype == float32) return body(static_cast<float*>(data));
    if (dtype == float16) return body(static_cast<__half*>(data));
    body(static_cast<__nv_bfloat16*>(data));
  } else {
    if (dtype == int64) return body(static_cast<Int*>(data));
    if (dtype == int32) return body(static_cast<std::int32_t*>(data));
    if (dtype == int8) return body(static_cast<std::int8_t*>(data));
    if (dtype == uint8) return body(static_cast<std::uint8_t*>(data));
    body(static_cast<bool*>(data));
  }
}

/// Memory whose dtype is known at run time.
struct Elements {
  Elements() = default;
  Elements(const View& view) : data(view.data), dtype(view.dtype) {}
  Elements(const void* memory, DType type) : data(const_cast<void*>(memory)), dtype(type) {}

  template <class C>
  __device__ C load(Int i) const {
    C value{};
    with_elements<C>(data, dtype, [&](const auto* typed) { value = widen(typed[i]); });
    return value;
  }

  template <class C>
  __device__ void store(Int i, C value) const {
    with_elements<C>(data, dtype, [&]<class T>(T* typed) { typed[i] = narrow<T>(value); });
  }

  /// `load` for int32 and int64 alone.
  __device__ Int index(Int i) const {
    return dtype == int32 ? static_cast<const std::int32_t*>(data)[i]
                          : static_cast<const Int*>(data)[i];
  }

  void* data = nullptr;
  DType dtype = float32;
};

/// The count of the first `size` ascending `indices` that lie below `needle`. At least `low` do.
__device__ inline Int count_below(Elements indices, Int size, Int needle, Int low = 0) {
  while (low < size) {
    const Int middle = low + (size - low) / 2;
    if (indices.index(middle) < needle) {
      low = middle + 1;
    } else {
      size = middle;
    }
  }
  return low;
}

// On the host: each calls `body` with a value of the type that it picks.

template <class Body>
void with_computed_floating_type(DType dtype, const Body& body) {
  if (dtype == float64) return body(double{});
  body(float{});
}

template <class Body>
void with_computed_type(DType dtype, const Body& body) {
  if (is_floating_point(dtype)) return with_computed_floating_type(dtype, body);
  body(Int{});
}

template <class Body>
void with_floating_type(DType dtype, const Body& body) {
  if (dtype == float16) return body(__half{});
  if (dtype == bfloat16) return body(__nv_bfloat16{});
  with_computed_floating_type(dtype, body);
}

}  // namespace sievegrad::detail::gpu
