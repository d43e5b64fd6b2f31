#pragma once

// A thread's few adjacent elements, which move in 16-byte accesses wherever they are aligned.

#include "elements.cuh"

namespace sievegrad::detail::gpu {

template <int Count, class T>
__device__ __forceinline__ bool is_whole_vector(const T* first, Int available) {
  return available >= Count &&
         reinterpret_cast<std::uintptr_t>(first) % alignof(Vector<T, Count>) == 0;
}

/// The items past the `available` elements become `rest`.
template <class T, class C, int Count>
__device__ __forceinline__ void load_items(const T* first, Int available, C (&items)[Count],
                                           std::type_identity_t<C> rest = 0) {
  if (is_whole_vector<Count>(first, available)) {
    const Vector<T, Count> vector = *reinterpret_cast<const Vector<T, Count>*>(first);
#pragma unroll
    for (int i = 0; i < Count; ++i) items[i] = static_cast<C>(vector.items[i]);
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i) items[i] = i < available ? static_cast<C>(first[i]) : rest;
  }
}

template <class T, class C, int Count>
__device__ __forceinline__ void store_items(const C (&items)[Count], T* first, Int available) {
  Vector<T, Count> vector;
#pragma unroll
  for (int i = 0; i < Count; ++i) vector.items[i] = narrow<T>(items[i]);
  if (is_whole_vector<Count>(first, available)) {
    *reinterpret_cast<Vector<T, Count>*>(first) = vector;
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i < available) first[i] = vector.items[i];
    }
  }
}

/// `load_items` from position `first` of a floating array. One without data gives `rest`.
template <class C, int Count>
__device__ __forceinline__ void load_items(Elements from, Int first, Int available,
                                           C (&items)[Count], std::type_identity_t<C> rest) {
  if (from.data == nullptr) {
    for (C& item : items) item = rest;
    return;
  }
  with_elements<C>(from.data, from.dtype,
                   [&](const auto* typed) { load_items(typed + first, available, items, rest); });
}

}  // namespace sievegrad::detail::gpu
