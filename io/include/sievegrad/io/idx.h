#pragma once

#include <sievegrad/core/tensor.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// An IDX file, the format of MNIST and its relatives, gzipped or not. The tensor has the file's
/// shape and dtype; 16-bit integers become int32. A damaged file throws IoError, and memory follows
/// what the file holds, not what its header promises.
Tensor read_idx(const std::filesystem::path& path);

}  // namespace sievegrad::io
#pragma GCC visibility pop
