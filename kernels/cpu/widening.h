#pragma once

// Most kernels convert halves a tile at a time, in the cache. Whole arrays are widened only where
// they are small or read many times: a head in attention on listed entries, attention's bias and
// its gradients on tiles, the weights and sums of convolutions, row statistics, and the fallback of
// running sums.

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/view.h>

#include <vector>

namespace sievegrad::detail::tuned {

/// Makes float32 copies of whole operands of the half types, for kernels that read them many times.
class Widening {
 public:
  View input(const View& view);
  /// For `count` contiguous elements, or null.
  const void* input(const void* data, DType dtype, Int count);
  View output(const View& view);
  View updated(const View& view);
  /// Rounds the outputs into their places.
  void finish();

 private:
  View stand_in(const View& view);

  std::vector<HostBuffer<float>> buffers_;
  std::vector<std::pair<View, View>> outputs_;
};

template <class Kernel>
void through_float32(const Kernel& kernel) {
  Widening widening;
  kernel(widening);
  widening.finish();
}

}  // namespace sievegrad::detail::tuned
