#pragma once

#include <fmt/core.h>

#include <array>
#include <string>

namespace sievegrad::cli {

/// Such as "1.34 MB".
inline std::string readable_bytes(double bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  std::size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < units.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, units.at(unit));
}

}  // namespace sievegrad::cli
