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

}  // namespace sievegrad::detail::tuned
