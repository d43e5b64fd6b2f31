#include "processor.h"

#include <sievegrad/core/detail/mutex.h>

#include <sched.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <fstream>

namespace sievegrad::detail::tuned {
namespace {

/// The C library does not know the caches of most Arm processors.
Int cache_size(int name, Int usual) {
  const Int reported = sysconf(name);
  return reported > 0 ? reported : usual;
}

int quota_in(const std::string& folder) {
  Int quota = 0;
  Int period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::clamp<Int>(quota / period, 1, INT_MAX));
}

int affinity_cores() {
  cpu_set_t allowed;
  // The call fails only on machines with more cores than the set can name.
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}

}  // namespace

const CacheSizes& cache_sizes() {
  static constinit Once<const CacheSizes> sizes;
  return sizes.get([] {
    return new CacheSizes{cache_size(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
                          cache_size(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
  });
}

int cgroup_cores(const std::string& membership, const std::string& root) {
  int cores = INT_MAX;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    // Version 2 names no controllers; version 1 mounts each list of them under its own name.
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string mount = (root + "/").append(controllers);
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      cores = std::min(cores, quota_in(mount + path));
    }
  }
  return cores;
}

int default_thread_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const Int asked = setting == nullptr ? 0 : std::strtoll(setting, nullptr, 10);
  if (asked > 0) return static_cast<int>(std::min<Int>(asked, INT_MAX));
  return std::min(affinity_cores(), cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}

}  // namespace sievegrad::detail::tuned
