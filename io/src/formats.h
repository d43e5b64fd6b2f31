#pragma once

// One reader and one writer for each format. Writers take a plain tensor on the CPU.

#include <sievegrad/io/matrix.h>

#include "byte_source.h"

namespace sievegrad::detail {

/// Coordinates come as COO, CSR or CSC, whichever is nearest to `wanted`.
Tensor read_matrix_market(const std::filesystem::path& path, Layout wanted);
void write_matrix_market(const std::filesystem::path& path, const Tensor& x,
                         const io::WriteOptions& options);

Tensor read_smtx(const std::filesystem::path& path);
void write_smtx(const std::filesystem::path& path, const Tensor& x, bool drops_values);

/// The features of a LIBSVM file, whose lines may have any number of labels.
Tensor read_libsvm_features(const std::filesystem::path& path, DType dtype);

/// The result has the file's dtype, unless the options ask for one and sums have needed a wider.
Tensor read_npz(const std::filesystem::path& path, const io::ReadOptions& options);
void write_npz(const std::filesystem::path& path, const Tensor& x);

Tensor read_npy(ByteSource& source);
/// A `.npy` file that holds one string.
std::string read_npy_text(ByteSource& source);

/// The bytes of a `.npy` file.
struct NpyContent {
  explicit NpyContent(const Tensor& strided);
  explicit NpyContent(std::string_view text);

  std::string head;
  Tensor elements;  ///< Contiguous. They follow `head`.
};

void check_is_matrix(const Tensor& x, std::string_view format);

}  // namespace sievegrad::detail
