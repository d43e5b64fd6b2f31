#pragma once

// The dicts of attributes that NetworkX writes after each edge.

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>

namespace sievegrad::detail {

inline bool is_dict(std::string_view cell) { return cell.starts_with('{') && cell.ends_with('}'); }

/// The text of the value under `key` in a Python dict.
inline std::optional<std::string_view> dict_value(std::string_view dict, std::string_view key) {
  const std::string label = fmt::format("'{}':", key);
  char quote = 0;
  int depth = 0;
  for (std::size_t at = 0; at < dict.size(); ++at) {
    const char c = dict[at];
    if (quote != 0) {
      at += c == '\\' ? 1 : 0;
      if (c == quote) quote = 0;
    } else if (depth == 1 && dict.substr(at).starts_with(label)) {
      std::string_view value = dict.substr(dict.find_first_not_of(' ', at + label.size()));
      value = value.substr(0, value.find_first_of(",}"));
      // NumPy 2 prints its scalars as np.float64(0.5).
      if (value.starts_with("np.") && value.ends_with(')')) {
        value.remove_suffix(1);
        value.remove_prefix(value.find('(') + 1);
      }
      return value;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else {
      depth += c == '{' ? 1 : c == '}' ? -1 : 0;
    }
  }
  return std::nullopt;
}

}  // namespace sievegrad::detail
