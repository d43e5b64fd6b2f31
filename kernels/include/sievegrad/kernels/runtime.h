#pragma once

// The threads and the instruction set of the CPU kernels.

#include <string>

#pragma GCC visibility push(default)
namespace sievegrad {

/// Sets how many threads the CPU kernels may use, from 1 to 1024. Results do not depend on it.
void set_num_threads(int count);

/// The count of CPU threads. It starts as OMP_NUM_THREADS, or else as the cores that affinity and
/// the cgroup's quota allow.
int get_num_threads();

/// The instruction set of the CPU kernels: "avx512", "avx2", "neon" or "portable". It is the best
/// that the processor has, unless the environment variable SIEVEGRAD_SIMD names a lower one.
std::string simd_target();

}  // namespace sievegrad
#pragma GCC visibility pop
