#pragma once

#include "gpu.h"

namespace sievegrad::detail::gpu {

inline View contiguous_view(const void* data, DType dtype, const Shape& shape) {
  View view{const_cast<void*>(data), dtype, shape, shape};
  for (Int d = shape.size() - 1, stride = 1; d >= 0; stride *= shape[d--]) view.strides[d] = stride;
  return view;
}

/// Contiguous, uninitialised memory on a GPU, for plans and scratch space.
class DeviceArray {
 public:
  DeviceArray() = default;
  DeviceArray(Gpu& gpu, DType dtype, const Shape& shape)
      : gpu_(&gpu), view_(contiguous_view(nullptr, dtype, shape)) {
    view_.data = gpu.allocate(bytes());
  }
  DeviceArray(DeviceArray&& other) noexcept { *this = std::move(other); }
  DeviceArray& operator=(DeviceArray&& other) noexcept {
    std::swap(gpu_, other.gpu_);
    std::swap(view_, other.view_);
    return *this;
  }
  ~DeviceArray() {
    if (gpu_ != nullptr) gpu_->release(view_.data, bytes());
  }

  const View& view() const { return view_; }
  void* data() const { return view_.data; }
  template <class T>
  T* as() const {
    return view_.as<T>();
  }

 private:
  Int bytes() const { return view_.numel() * element_size(view_.dtype); }

  Gpu* gpu_ = nullptr;
  View view_;
};

/// A contiguous copy of `in` in another dtype, or in its own.
inline DeviceArray converted(Gpu& gpu, const View& in, DType dtype) {
  DeviceArray out(gpu, dtype, in.shape);
  if (in.numel() > 0) gpu.copy(in, out.view());
  return out;
}

}  // namespace sievegrad::detail::gpu
