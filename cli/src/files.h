#pragma once

// The commands info and convert.

#include <sievegrad/io/matrix.h>

#include "console.h"
#include "matrix_input.h"

namespace sievegrad::cli {

struct FileSettings {
  std::string input;
  io::ReadOptions reading;
  FormatFlags flags;
  std::optional<std::string> spy;
  std::string output;
  io::WriteOptions writing;
};

void add_info_options(CLI::App& command, FileSettings& settings);
void add_convert_options(CLI::App& command, FileSettings& settings);

// Each returns what to print.
std::string describe_file(const FileSettings& settings, bool json);
std::string convert_file(const FileSettings& settings, bool json, const Console& console);

}  // namespace sievegrad::cli
