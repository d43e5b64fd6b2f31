#pragma once

#include <sievegrad/core/detail/fail.h>

#include <cmath>

namespace sievegrad::detail {

/// Refuses a setting that is NaN, infinite or below `lowest`.
inline void check_at_least(std::string_view name, double value, double lowest) {
  if (!(value >= lowest) || std::isinf(value)) {
    fail<ValueError>("{} is {}, but must be finite and at least {}.", name, value, lowest);
  }
}

inline void check_fraction(std::string_view name, double value) {
  if (!(value >= 0 && value <= 1)) {
    fail<ValueError>("{} is {}, but must be from 0 to 1.", name, value);
  }
}

}  // namespace sievegrad::detail
