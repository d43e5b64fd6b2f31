#pragma once

#include <sievegrad/core/tensor.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <optional>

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

inline CLI::Validator sparsity_share() {
  return number<double>("at least 0 and below 1, such as 0.9",
                        [](double value) { return value >= 0 && value < 1; });
}

/// Such as 16x16, or 16 for the same.
inline Shape blocksize_from(const std::string& text) {
  const std::size_t cross = text.find_first_of("xX,");
  Shape sizes;
  for (std::string size : {text.substr(0, cross), text.substr(cross + 1)}) {
    if (!count()(size).empty()) {
      throw CLI::ValidationError("--blocksize",
                                 "must be a height and a width, such as 16x16, not '" + text + "'");
    }
    sizes.push_back(std::stoll(size));
  }
  return sizes;
}

/// As flags spell it: "csr".
inline std::string short_name(Layout layout) {
  const std::string name = to_string(layout);
  return name.substr(name.find('_') + 1);
}

/// An option that takes the name of one of `choices`.
template <class Choice, class Target>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Target& target,
                        const std::map<std::string, Choice>& choices, const std::string& meaning) {
  const auto choose = [&target, choices](const std::string& name) { target = choices.at(name); };
  return command.add_option_function<std::string>(flag, choose, meaning)
      ->check(CLI::IsMember(choices));
}

inline void add_device_option(CLI::App& command, Device& device) {
  const auto choose = [&device](const std::string& name) { device = name; };
  command.add_option_function<std::string>("--device", choose, "cpu, cuda or cuda:n")
      ->default_str("cpu");
}

/// `layout` is a Layout, or an optional one.
void add_layout_options(CLI::App& command, auto& layout, std::optional<Shape>& blocksize,
                        bool may_be_strided, const std::string& meaning) {
  std::map<std::string, Layout> layouts;
  for (const Layout sparse :
       {sparse_coo, sparse_csr, sparse_csc, sparse_bsr, sparse_bsc, sparse_semi_structured}) {
    layouts[short_name(sparse)] = sparse;
  }
  if (may_be_strided) layouts["strided"] = strided;
  add_choice(command, "--layout", layout, layouts, meaning)->transform([](const std::string& name) {
    return name.starts_with("sparse_") ? name.substr(name.find('_') + 1) : name;
  });
  command.add_option_function<std::string>(
      "--blocksize", [&](const std::string& text) { blocksize = blocksize_from(text); },
      "For bsr and bsc: the height and width of a block, such as 16x16");
}

}  // namespace sievegrad::cli
