#pragma once

#include "device_array.h"

namespace sievegrad::detail::gpu {

inline constexpr int vector_bytes = 16;

/// A dense array in 16-byte vectors: every run along its last dimension is contiguous, aligned
/// and a whole number of 16 bytes long. It is the array's own memory where that will do, else
/// scratch space, whose padding reads as zero.
class InVectors {
 public:
  enum Use : bool { Read, Write };

  InVectors(Gpu& gpu, const View& array, Use use) : InVectors(gpu, array, use, array.dtype) {}

  InVectors(Gpu& gpu, const View& array, Use use, DType dtype) : view_(array), unpadded_(array) {
    const Int size = vector_bytes / element_size(dtype);
    const Int width = array.shape.back();
    if (dtype == array.dtype && array.strides.back() == 1 && width % size == 0 &&
        reinterpret_cast<std::uintptr_t>(array.data) % vector_bytes == 0 &&
        std::all_of(array.strides.begin(), array.strides.end() - 1,
                    [&](Int stride) { return stride % size == 0; })) {
      return;
    }
    Shape padded = array.shape;
    padded.back() = (width + size - 1) / size * size;
    scratch_ = DeviceArray(gpu, dtype, padded);
    view_ = unpadded_ = scratch_.view();
    unpadded_.shape = array.shape;
    if (use == Write || array.numel() == 0) return;
    if (width % size != 0) gpu.fill(0, view_);
    gpu.copy(array, unpadded_);
  }

  const View& view() const { return view_; }
  const View& unpadded() const { return unpadded_; }

 private:
  DeviceArray scratch_;
  View view_;
  View unpadded_;
};

}  // namespace sievegrad::detail::gpu
