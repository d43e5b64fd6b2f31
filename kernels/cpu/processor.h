#pragma once

#include <sievegrad/core/detail/view.h>

#include <string>

namespace sievegrad::detail::tuned {

inline constexpr Int cache_line = 64;

/// One core's data caches, in bytes.
struct CacheSizes {
  Int level1 = 0;
  Int level2 = 0;
};
const CacheSizes& cache_sizes();

/// The whole cores' worth of time that the tightest quota allows, or INT_MAX. `membership` is a
/// file in the form of /proc/self/cgroup, and `root` is where the hierarchies are mounted.
int cgroup_cores(const std::string& membership, const std::string& root);

/// OMP_NUM_THREADS if it starts with a positive number, else what affinity and quota allow.
int default_thread_count();

/// Asks for memory to be brought into the second-level cache.
inline void prefetch(const void* first, Int bytes) {
  for (Int at = 0; at < bytes; at += cache_line) {
    __builtin_prefetch(static_cast<const char*>(first) + at, 0, 2);
    asm volatile("");  // GCC drops the calls of a function that only prefetches.
  }
}

}  // namespace sievegrad::detail::tuned
