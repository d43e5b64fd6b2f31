#include "targets.h"

#include <hwy/targets.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/runtime.h>

#include <atomic>
#include <cstdlib>

namespace sievegrad::detail::tuned {
namespace {

/// In the order of SIEVEGRAD_CHOSEN.
constexpr std::array<std::string_view, 3> names{"avx512", "avx2",
                                                HWY_ARCH_ARM_A64 ? "neon" : "portable"};
constexpr std::size_t baseline = names.size() - 1;

bool is_supported(std::size_t target) {
#ifdef __x86_64__
  // These are what Highway's two targets may use. Its own test is in a shared library, which
  // nothing else here needs, and which a portable wheel could not carry.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                        __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
  if (target == 1 && (HWY_TARGETS & HWY_AVX2) != 0) return has_avx2;
  if (target == 0 && (HWY_TARGETS & HWY_AVX3) != 0) {
    return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512cd");
  }
#endif
  return target == baseline;
}

std::size_t best_up_to(std::string_view name) {
  std::size_t target = 0;
  while (target < names.size() && names[target] != name) ++target;
  if (target == names.size()) {
    fail<ValueError>("SIEVEGRAD_SIMD is \"{}\". Set it to {}, {} or {}, or unset it.", name,
                     names[0], names[1], names[2]);
  }
  while (!is_supported(target)) ++target;
  return target;
}

std::atomic<std::size_t>& choice() {
  static constinit Once<std::atomic<std::size_t>> target;
  return target.get([] {
    const char* cap = std::getenv("SIEVEGRAD_SIMD");
    return new std::atomic(best_up_to(cap == nullptr || *cap == '\0' ? names[0] : cap));
  });
}

}  // namespace

std::vector<std::string> supported_targets() {
  std::vector<std::string> supported;
  for (std::size_t target = 0; target < names.size(); ++target) {
    if (is_supported(target)) supported.emplace_back(names[target]);
  }
  return supported;
}

void cap_target(const std::string& name) { choice() = best_up_to(name); }

std::size_t chosen_target() { return choice().load(std::memory_order_relaxed); }

}  // namespace sievegrad::detail::tuned

std::string sievegrad::simd_target() {
  return std::string(detail::tuned::names[detail::tuned::chosen_target()]);
}
