#pragma once

#include <CLI/CLI.hpp>
#include <charconv>

namespace sievegrad::cli {

/// Accepts a whole decimal `Number` for which `holds` is true. CLI11's own ranges let NaN through,
/// and its integers wrap around.
template <class Number, class Predicate>
CLI::Validator number(const std::string& expectation, Predicate holds) {
  return CLI::Validator(
      [=](std::string& text) -> std::string {
        Number value{};
        const char* end = text.data() + text.size();
        const auto parsed = std::from_chars(text.data(), end, value);
        if (parsed.ec != std::errc() || parsed.ptr != end || !holds(value)) {
          return "must be " + expectation + ", not '" + text + "'";
        }
        if (std::is_integral_v<Number>) text = std::to_string(value);  // 010 is ten, not octal.
        return "";
      },
      "");
}

inline CLI::Validator count() {
  return number<std::int32_t>("a whole number from 1 to 2147483647",
                              [](std::int32_t value) { return value >= 1; });
}

inline CLI::Validator seed() {
  return number<std::uint64_t>("a whole number from 0", [](std::uint64_t) { return true; });
}

}  // namespace sievegrad::cli
