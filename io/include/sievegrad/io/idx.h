#pragma once

// Reading the IDX files in which MNIST and its relatives come.

#include <sievegrad/core/tensor.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// Reads an IDX file, gzipped or not. The tensor has the file's shape and dtype, but 16-bit
/// integers become int32. A damaged file throws IoError. Memory is allocated for what the file
/// holds, and not for what its header promises.
Tensor read_idx(const std::filesystem::path& path);

}  // namespace sievegrad::io
#pragma GCC visibility pop
