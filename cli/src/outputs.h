#pragma once

#include <sievegrad/core/error.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sievegrad::cli {

/// The files of some flags, of which those that were not given are unset.
using FileNames = std::vector<std::optional<std::string>>;

/// Where writing to `name` would put the file. Links are followed, even to a file that is missing.
inline std::filesystem::path written_place(const std::filesystem::path& name) {
  constexpr int most_links = 40;  // As in Linux, so that a loop of links ends.
  std::error_code ignored;
  std::filesystem::path place = absolute(name, ignored);
  for (int i = 0; i < most_links && is_symlink(symlink_status(place, ignored)); ++i)
    place = place.parent_path() / read_symlink(place, ignored);
  const std::filesystem::path resolved = weakly_canonical(place, ignored);
  return resolved.empty() ? place : resolved;
}

/// Whether two places are one file, which need not exist yet.
inline bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code missing;
  return a == b || equivalent(a, b, missing) ||
         (a.filename() == b.filename() && equivalent(a.parent_path(), b.parent_path(), missing));
}

/// Refuses an output that would replace an input or another output. Call it before any work.
inline void check_outputs(const FileNames& outputs, FileNames others) {
  const std::size_t first_output = others.size();
  others.insert(others.end(), outputs.begin(), outputs.end());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<std::string>& output = outputs[i];
    if (!output) continue;
    const std::filesystem::path place = written_place(*output);
    // PendingFile writes under this name first.
    const std::filesystem::path draft =
        place.parent_path() / std::string(".").append(place.filename().string()).append(".part");
    for (std::size_t j = 0; j < others.size(); ++j) {
      const std::optional<std::string>& other = others[j];
      if (!other || j == first_output + i) continue;
      const std::filesystem::path other_place = written_place(*other);
      if (is_same_file(place, other_place) || is_same_file(draft, other_place))
        throw ValueError("writing " + *output + " would destroy " + *other +
                         ". Name another file.");
    }
  }
}

}  // namespace sievegrad::cli
