#pragma once

#include <cstdint>

namespace sievegrad::detail {

/// A hash of host memory, taken at the speed of that memory. It is the same on any count of
/// threads, but may differ between releases, so it must not be stored.
std::uint64_t checksum_of_bytes(const char* bytes, std::int64_t count);

}  // namespace sievegrad::detail
