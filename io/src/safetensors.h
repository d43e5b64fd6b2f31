#pragma once

// The container: a little-endian length, a JSON header, and row-major arrays. Ours has three
// entries in the header's metadata: the format's version, a description, and its checksum.

#include <sievegrad/core/tensor.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

namespace sievegrad::detail {

/// Of lists and dicts within a saved value.
inline constexpr int most_nesting = 64;

struct Container {
  std::map<std::string, Tensor> arrays;  ///< Strided and plain.
  nlohmann::json description = nullptr;  ///< Null in another program's file.
};

/// Adds each array's checksum to the description.
void write_container(const std::filesystem::path& path, Container container);

/// Arrays come on the CPU, and have matched their checksums.
Container read_container(const std::filesystem::path& path);

Shape shape_from_json(const nlohmann::json& sizes);

}  // namespace sievegrad::detail
