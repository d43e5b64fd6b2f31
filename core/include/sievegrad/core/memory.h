#pragma once

// Statistics of the CPU's memory, and its cache of freed buffers. kernels/cuda.h has a GPU's.

#include <cstdint>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Memory held for tensors, plans and kernels' scratch space, in bytes.
struct MemoryStats {
  std::int64_t allocated = 0;  ///< In use now.
  std::int64_t peak = 0;       ///< The most in use since the start or the last reset.
  std::int64_t cached = 0;     ///< Freed, and kept for reuse.
};

/// Figures for the CPU's memory.
MemoryStats memory_stats();

/// Starts a new peak from what is in use now.
void reset_peak_memory_stats();

/// Hands the cached buffers back to the operating system.
void empty_cache();

}  // namespace sievegrad
#pragma GCC visibility pop
