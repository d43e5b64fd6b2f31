#pragma once

// Kernels read a count that changes at every step, and its setting, from the GPU's memory, and
// advance the count themselves. So the same launch, repeated, takes the next step.

#include <sievegrad/kernels/detail/families/training.h>

#include "launch.cuh"

namespace sievegrad::detail::gpu {

__device__ inline RandomKey key_in(const Counter* counter) {
  return {counter->setting, counter->count};
}

/// Every thread of the grid calls this, once it has read the counter.
__device__ inline void advance(Counter* counter) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  if (atomicAdd(&counter->finished_blocks, 1U) + 1 < gridDim.x) return;
  counter->finished_blocks = 0;
  ++counter->count;
}

/// `launch` of a kernel that takes the counter of `owner` as its first argument, and advances it.
/// The grid has one dimension, and is not empty.
template <class... Parameters, class... Arguments>
void launch_counted(Gpu& gpu, const void* owner, const Counter& wanted,
                    void (*kernel)(Counter*, Parameters...), const Grid& grid,
                    const Arguments&... arguments) {
  const Gpu::StreamLock lock(gpu);
  gpu.with_counter(lock, owner, wanted,
                   [&](Counter* counter) { launch(lock, kernel, grid, counter, arguments...); });
}

/// The same, with the counter of the random stream.
template <class... Parameters, class... Arguments>
void launch_drawing(Gpu& gpu, RandomKey key, void (*kernel)(Counter*, Parameters...),
                    const Grid& grid, const Arguments&... arguments) {
  launch_counted(gpu, nullptr, {key.seed, key.stream}, kernel, grid, arguments...);
}

}  // namespace sievegrad::detail::gpu
