#pragma once

// Reductions within teams of a block's threads, through shared memory.

#include "elements.cuh"

namespace sievegrad::detail::gpu {

/// A reduction so far. Max and Min also know where their value stood; -1 means no element yet.
template <class C>
struct Partial {
  C value = 0;
  Int position = -1;
};

template <class C>
__device__ Partial<C> merge(ReduceOp op, Partial<C> a, Partial<C> b) {
  if (a.position < 0) return b;
  if (b.position < 0) return a;
  if (op == ReduceOp::Sum || op == ReduceOp::Prod) return {math::combine(op, a.value, b.value), 0};
  const bool takes_b = b.position < a.position ? !math::beats(op, a.value, b.value)
                                               : math::beats(op, b.value, a.value);
  return takes_b ? b : a;
}

/// Merges, in a fixed tree, the partials of teams of `lanes` threads that lie `spacing` apart, and
/// gives each thread its team's result. The whole block calls it.
template <class C>
__device__ Partial<C> merge_team(ReduceOp op, Partial<C> own, int lanes, int spacing) {
  if (lanes == 1) return own;
  auto* slot = shared_memory<Partial<C>>() + threadIdx.x;
  const int lane = threadIdx.x / spacing % lanes;
  *slot = own;
  __syncthreads();
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane < half) *slot = merge(op, *slot, slot[Int{half} * spacing]);
    __syncthreads();
  }
  own = *(slot - Int{lane} * spacing);
  __syncthreads();
  return own;
}

/// The same for plain numbers, in teams of adjacent threads.
template <class C>
__device__ C over_team(ReduceOp op, C own, int lanes) {
  for (int distance = 1; distance < lesser(lanes, warp_size); distance *= 2) {
    own = math::combine(op, own, __shfl_xor_sync(whole_warp, own, distance));
  }
  if (lanes <= warp_size) return own;
  C* of_warps = shared_memory<C>();
  if (threadIdx.x % warp_size == 0) of_warps[threadIdx.x / warp_size] = own;
  __syncthreads();
  of_warps += threadIdx.x / lanes * lanes / warp_size;
  own = of_warps[0];
  for (int warp = 1; warp < lanes / warp_size; ++warp) own = math::combine(op, own, of_warps[warp]);
  __syncthreads();
  return own;
}

/// A thread's share of its team's row: `size` elements from `first`, and again at every `step`.
/// Teams past the last row stand on it with nothing to do, so that they still meet the barriers.
struct TeamRow {
  __device__ TeamRow(Int rows, Int width, int lanes, int size)
      : row(lesser(thread_number() / lanes, rows - 1)),
        first(Int{threadIdx.x % lanes} * size),
        step(Int{lanes} * size),
        end(thread_number() / lanes < rows ? width : 0) {}

  __device__ bool leads() const { return first == 0 && end > 0; }

  Int row, first, step, end;
};

template <class C>
Grid team_grid(Int threads) {
  return {.blocks = ceil_div(threads, block_threads),
          .shared_bytes = sizeof(Partial<C>[block_threads])};
}

}  // namespace sievegrad::detail::gpu
