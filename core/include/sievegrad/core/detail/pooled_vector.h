#pragma once

#include <sievegrad/core/detail/host_buffer.h>

#include <vector>

namespace sievegrad::detail {

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(host_allocate(bytes_of(count))); }
  void deallocate(T* data, std::size_t count) noexcept { host_free(data, bytes_of(count)); }
  bool operator==(const PoolAllocator&) const = default;

 private:
  static std::int64_t bytes_of(std::size_t count) {
    return static_cast<std::int64_t>(count * sizeof(T));
  }
};

/// A long vector on the caching allocator, which counts its memory and spares it most page faults.
template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace sievegrad::detail
