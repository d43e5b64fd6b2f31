#pragma once

// The matrix file that info and convert read, and the flags that say how.

#include <sievegrad/io/matrix.h>
#include <sievegrad/io/value.h>

#include "flags.h"

namespace sievegrad::cli {

/// What only some formats take.
struct FormatFlags {
  io::EdgeListOptions edges;
  bool names = false;
  bool multilabel = false;
};

void add_format_flags(CLI::App& command, FormatFlags& flags);

/// Refuses flags that are not for `format`, which is unset for a safetensors file.
void check_format_flags(const FormatFlags& flags, std::optional<io::Format> format);

struct MatrixInput {
  Tensor matrix;
  /// What else the file holds, such as "labels". Empty if nothing.
  std::string extra{};
  /// The matrix's key in a saved file, and the entries that follow it there.
  std::string key = "matrix";
  io::Dict others{};
};

/// Without `needs_others`, they may be left unread.
MatrixInput read_matrix_input(const std::string& file, const io::ReadOptions& options,
                              const FormatFlags& flags, bool needs_others);

}  // namespace sievegrad::cli
