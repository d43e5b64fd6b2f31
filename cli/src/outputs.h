#pragma once

#include <sievegrad/core/error.h>

#include <filesystem>
#include <optional>
#include <string>

namespace sievegrad::cli {

/// Refuses to write `output` over any of the `others`, which need not exist yet.
inline void check_spares(const std::optional<std::string>& output,
                         std::initializer_list<std::optional<std::string>> others) {
  for (const std::optional<std::string>& other : others) {
    if (!output || !other) continue;
    std::error_code error;
    const auto place = [&](const std::string& name) {
      return weakly_canonical(std::filesystem::absolute(name, error), error);
    };
    if (place(*output) == place(*other) && !error) {
      throw ValueError("writing " + *output + " would destroy " + *other + ". Name another file.");
    }
  }
}

}  // namespace sievegrad::cli
