#pragma once

#include <sievegrad/ops/tuning.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "console.h"

namespace sievegrad::cli {

/// Either a checkpoint, or every combination of the shapes, block sizes and dtypes.
struct TuneSettings {
  std::optional<std::filesystem::path> checkpoint;
  std::vector<Shape> shapes;
  std::vector<Shape> blocksizes{{16, 16}};
  std::vector<DType> dtypes{float32};
  double sparsity = 0.9;
  std::string device = "cpu";
  TuneOptions options;
};

void add_tune_options(CLI::App& command, TuneSettings& settings);

/// Tunes, and returns the text to print.
std::string tune_kernels(const TuneSettings& settings, bool json, const Console& console);

}  // namespace sievegrad::cli
