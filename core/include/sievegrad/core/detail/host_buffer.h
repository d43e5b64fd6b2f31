#pragma once

#include <sievegrad/core/device.h>

#include <cstdint>
#include <utility>

namespace sievegrad::detail {

/// Uninitialised memory from the caching allocator, aligned to 64 bytes. Null for 0 bytes.
void* host_allocate(std::int64_t bytes);
void host_free(void* data, std::int64_t bytes) noexcept;

/// Refuses a result that has been counted, before anything is allocated for it, if the machine's
/// memory cannot hold it. Any result fits on the meta device.
void check_result_fits(std::int64_t entries, std::int64_t bytes_per_entry, Device device = cpu);

/// An owned, uninitialised run of `T`, for plans and scratch space.
template <class T>
class HostBuffer {
 public:
  HostBuffer() = default;
  explicit HostBuffer(std::int64_t size)
      : size_(size), data_(static_cast<T*>(host_allocate(bytes()))) {}
  HostBuffer(HostBuffer&& other) noexcept { swap(other); }
  HostBuffer& operator=(HostBuffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~HostBuffer() { host_free(data_, bytes()); }

  T* data() const { return data_; }
  std::int64_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](std::int64_t i) const { return data_[i]; }

 private:
  std::int64_t bytes() const { return size_ * static_cast<std::int64_t>(sizeof(T)); }
  void swap(HostBuffer& other) noexcept {
    std::swap(size_, other.size_);
    std::swap(data_, other.data_);
  }

  std::int64_t size_ = 0;
  T* data_ = nullptr;
};

}  // namespace sievegrad::detail
