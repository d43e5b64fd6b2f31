#pragma once

// The sizes beyond which every reader refuses a file.

#include <cstdint>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// What every reader refuses, with IoError. All threads share the setting.
struct Limits {
  /// The size of a file's content, once it is uncompressed.
  std::int64_t max_bytes = std::int64_t{1} << 38;
  /// How many times its size a compressed file may expand to. Any may expand to 1 GiB.
  std::int64_t max_expansion = 100;
  /// The length of one line of text.
  std::int64_t max_line_bytes = std::int64_t{1} << 28;
};

/// The present limits.
Limits get_limits();
/// Replaces the limits. Each must be at least 1.
void set_limits(const Limits& limits);

}  // namespace sievegrad::io
#pragma GCC visibility pop
