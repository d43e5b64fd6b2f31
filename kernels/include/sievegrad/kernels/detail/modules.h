#pragma once

#include <filesystem>

namespace sievegrad::detail {

/// Where an optional shared object of ours is installed, or would be.
std::filesystem::path module_path(const char* file_name);

}  // namespace sievegrad::detail
