#pragma once

#include <cuda_runtime.h>

#include "device_array.h"

namespace sievegrad::detail::gpu {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffffU;
inline constexpr int block_threads = 256;

template <class T>
__host__ __device__ constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

__host__ __device__ constexpr Int ceil_div(Int a, Int b) { return (a + b - 1) / b; }

/// The least power of two that reaches `count`, but at most the power of two `limit`.
inline int lanes_for(Int count, int limit) {
  int lanes = 1;
  while (lanes < count && lanes < limit) lanes *= 2;
  return lanes;
}

struct Grid {
  Int blocks = 1;
  Int blocks_y = 1;  ///< CUDA limits gridDim.y, so kernels loop from blockIdx.y up to this.
  int threads = block_threads;
  Int shared_bytes = 0;
};

/// At least `count` threads, in whole blocks.
inline Grid threads_for(Int count) { return {.blocks = ceil_div(count, block_threads)}; }

__device__ inline Int thread_number() { return Int{blockIdx.x} * blockDim.x + threadIdx.x; }

/// The block's `Grid::shared_bytes`, aligned to 16. Kernels have no other shared memory.
template <class T>
__device__ T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) unsigned char dynamic_shared_memory[];
#endif
  return reinterpret_cast<T*>(dynamic_shared_memory);
}

/// Queues a kernel on the GPU's current stream. An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(const Gpu::StreamLock& lock, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  constexpr Int most_blocks_y = 65535;
  constexpr Int shared_bytes_without_asking = Int{48} << 10;
  if (grid.blocks == 0 || grid.blocks_y == 0) return;
  if (grid.blocks > INT32_MAX) throw DeviceError("the operands are too large for one CUDA kernel.");
  if (grid.shared_bytes > shared_bytes_without_asking) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               lock.gpu().limits().shared_bytes),
          "asking for shared memory");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.blocks, lesser(grid.blocks_y, most_blocks_y));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = lock.stream();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class... Parameters, class... Arguments>
void launch(Gpu& gpu, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  launch(Gpu::StreamLock(gpu), kernel, grid, arguments...);
}

}  // namespace sievegrad::detail::gpu
