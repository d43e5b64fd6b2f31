#pragma once

#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/optim/optimizer.h>

namespace sievegrad::detail {

/// A setting's numbers, with 0 and 1 for a bool.
inline std::vector<double> numbers_of(const optim::Settings::mapped_type& setting) {
  const auto as_list = []<class Kind>(const Kind& value) -> std::vector<double> {
    if constexpr (std::is_arithmetic_v<Kind>) {
      return {static_cast<double>(value)};
    } else {
      return value;
    }
  };
  return std::visit(as_list, setting);
}

inline double number_setting(const optim::Settings& settings, const std::string& name) {
  const std::vector<double> numbers = numbers_of(settings.at(name));
  if (numbers.size() != 1) fail<ValueError>("{} has {} numbers, not one.", name, numbers.size());
  return numbers[0];
}

inline double setting_at_least(const optim::Settings& settings, const std::string& name,
                               double lowest) {
  const double value = number_setting(settings, name);
  check_at_least(name, value, lowest);
  return value;
}

inline double fraction_setting(const optim::Settings& settings, const std::string& name) {
  const double value = number_setting(settings, name);
  check_fraction(name, value);
  return value;
}

}  // namespace sievegrad::detail
