#pragma once

#include <sievegrad/core/tensor.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace sievegrad::io {

struct ReadOptions {
  /// Unset: COO for a file of coordinates, and strided for an array.
  std::optional<Layout> layout{};
  /// Unset: int64 if the file declares integers, else float64.
  std::optional<DType> dtype{};
  /// For BSR and BSC.
  std::optional<Shape> blocksize{};
};

/// A Matrix Market file, gzipped or not: coordinate or array; real, integer or pattern, whose
/// values are 1; general, symmetric or skew-symmetric. Stored zeros stay, and duplicates are
/// summed.
Tensor read_matrix(const std::filesystem::path& path, const ReadOptions& options = {});

/// An int64 vector from a text file with one whole number a line, such as labels or node numbers.
/// Lines that start with `#` and a space are skipped.
Tensor read_integers(const std::filesystem::path& path);

}  // namespace sievegrad::io
#pragma GCC visibility pop
