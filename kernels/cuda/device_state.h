#pragma once

// What a GPU keeps in its own memory between kernels, so that the host need not wait for it.

#include <sievegrad/kernels/detail/families/checks.h>

namespace sievegrad::detail::gpu {

/// A random stream's seed and number, or the bits of a learning rate and the step's number.
struct Counter {
  std::uint64_t setting = 0;
  std::uint64_t count = 0;
  unsigned finished_blocks = 0;

  bool operator==(const Counter&) const = default;
};

/// A RangeCheck, as kernels pass it on.
struct CheckBytes {
  std::uint64_t words[sizeof(RangeCheck) / sizeof(std::uint64_t)];
};

struct CheckRecord {
  bool has_failed;
  // As in FailedCheck.
  CheckBytes check;
  Int position;
  Int integer;
  double real;
};

struct DeviceState {
  static constexpr std::size_t counter_count = 1024;

  CheckRecord record;
  Counter counters[counter_count];
};

}  // namespace sievegrad::detail::gpu
