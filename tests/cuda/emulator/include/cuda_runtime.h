#pragma once

// Stands in for the toolkit's header of this name: what nvcc itself gives to kernels.

#include <simt.h>

#include <bit>
#include <cstring>
#include <tuple>

#define __launch_bounds__(...)

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const std::tuple<Parameters...> parameters(arguments...);
  const void* words[(sizeof(parameters) + sizeof(void*) - 1) / sizeof(void*)] = {};
  std::memcpy(static_cast<void*>(words), static_cast<const void*>(&parameters), sizeof(parameters));
  return simt::launch(
      *config, reinterpret_cast<const void*>(kernel), [=] { std::apply(kernel, parameters); },
      words);
}

inline void __syncthreads() { simt::block_barrier(); }

inline int __syncthreads_or(int vote) {
  static int any = 0;
  simt::block_barrier();
  any |= vote;
  simt::block_barrier();
  const int result = any;
  simt::block_barrier();
  any = 0;
  return result;
}

inline void __threadfence() {}

inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }

inline std::size_t __cvta_generic_to_shared(const void* pointer) {
  return static_cast<const unsigned char*>(pointer) - dynamic_shared_memory;
}

inline void* __cvta_shared_to_generic(std::size_t address) {
  return dynamic_shared_memory + address;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const std::uint64_t* votes = simt::exchange(mask, vote ? 1 : 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  const unsigned lane = threadIdx.x % 32 / width * width + source % width;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  std::memcpy(&value, simt::exchange(mask, bits) + lane, sizeof(T));
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}

/// Integers alone: floating atomics would make results depend on timing.
template <std::integral T>
T atomicAdd(T* total, T term) {
  *total += term;
  return *total - term;
}
