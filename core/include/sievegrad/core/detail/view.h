#pragma once

#include <sievegrad/core/dtype.h>
#include <sievegrad/core/shape.h>

namespace sievegrad::detail {

using Int = std::int64_t;

/// Strided memory that someone else owns: all that a kernel knows of an array. Strides count
/// elements and are never negative; 0 repeats an element.
struct View {
  void* data = nullptr;
  DType dtype = float32;
  Shape shape{};
  Shape strides{};

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  Int numel() const {
    Int count = 1;
    for (const Int size : shape) count *= size;
    return count;
  }

  /// Whether the elements lie in row-major order without gaps.
  bool is_contiguous() const {
    Int expected = 1;
    for (Int d = shape.size() - 1; d >= 0; --d) {
      if (shape[d] != 1 && strides[d] != expected) return numel() == 0;
      expected *= shape[d];
    }
    return true;
  }
};

}  // namespace sievegrad::detail
