#pragma once

#include <fmt/core.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace sievegrad::detail {

/// Three digits and a metric prefix, such as "1.25 GB"; "?" for a figure that is unknown.
inline std::string with_prefix(std::optional<double> figure, std::string_view unit = "") {
  if (!figure) return "?";
  constexpr std::array prefixes{"", "k", "M", "G", "T", "P", "E", "Z", "Y"};
  std::size_t power = 0;
  double scaled = *figure;
  for (; scaled >= 999.5 && power + 1 < prefixes.size(); ++power) scaled /= 1000;
  const std::string_view gap = power == 0 && unit.empty() ? "" : " ";
  return fmt::format("{:.3g}{}{}{}", scaled, gap, prefixes[power], unit);
}

inline std::string readable_bytes(double bytes) { return with_prefix(bytes, "B"); }

}  // namespace sievegrad::detail
