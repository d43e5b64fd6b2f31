#pragma once

// Which instruction sets the loops are built for, and which one runs. It precedes Highway's
// headers.

#ifdef __x86_64__
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#else
// NEON is part of every 64-bit Arm processor. The loops need vectors of a fixed size, so not SVE.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace sievegrad::detail::tuned {

/// The names of the targets that this processor can run, best first.
std::vector<std::string> supported_targets();

/// Uses the best supported target that is not above `name`. No kernel may be running.
void cap_target(const std::string& name);

/// Highway's own choice is shared with every other user in the process, so we keep ours apart.
std::size_t chosen_target();

/// The chosen target's copy of a function that is defined in HWY_NAMESPACE.
#define SIEVEGRAD_CHOSEN(function)                          \
  std::array<decltype(&HWY_STATIC_DISPATCH(function)), 3>{  \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), \
      &HWY_STATIC_DISPATCH(function)}[chosen_target()]

}  // namespace sievegrad::detail::tuned
