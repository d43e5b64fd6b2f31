#pragma once

#include "card.h"

namespace sievegrad::detail::gpu {

inline View contiguous_view(const void* data, DType dtype, const Shape& shape) {
  View view{const_cast<void*>(data), dtype, shape, shape};
  for (Int d = shape.size() - 1, stride = 1; d >= 0; stride *= shape[d--]) view.strides[d] = stride;
  return view;
}

/// Contiguous, uninitialised memory on a card, for plans and scratch space.
class DeviceArray {
 public:
  DeviceArray() = default;
  DeviceArray(Card& card, DType dtype, const Shape& shape)
      : card_(&card), view_(contiguous_view(nullptr, dtype, shape)) {
    view_.data = card.allocate(bytes());
  }
  DeviceArray(DeviceArray&& other) noexcept { *this = std::move(other); }
  DeviceArray& operator=(DeviceArray&& other) noexcept {
    std::swap(card_, other.card_);
    std::swap(view_, other.view_);
    return *this;
  }
  ~DeviceArray() {
    if (card_ != nullptr) card_->release(view_.data, bytes());
  }

  const View& view() const { return view_; }
  void* data() const { return view_.data; }
  template <class T>
  T* as() const {
    return view_.as<T>();
  }

 private:
  Int bytes() const { return view_.numel() * element_size(view_.dtype); }

  Card* card_ = nullptr;
  View view_;
};

/// A contiguous copy of `in` in another dtype, or in its own.
inline DeviceArray converted(Card& card, const View& in, DType dtype) {
  DeviceArray out(card, dtype, in.shape);
  if (in.numel() > 0) card.copy(in, out.view());
  return out;
}

}  // namespace sievegrad::detail::gpu
