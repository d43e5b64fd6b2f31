#pragma once

// The tuner's results: a JSON file in the user's cache, which is read on first use. An entry serves
// every problem that differs from its own only by a little in width or density.

#include <sievegrad/kernels/detail/backend.h>

#include <filesystem>

namespace sievegrad::detail {

/// Empty if the environment names no folder for it.
std::filesystem::path tuning_file();

/// The table's choices, in the order of `kernels.parameters(problem)`, or none.
std::vector<Int> stored_tuning(Backend& kernels, const BlockProblem& problem);

/// Adds or replaces one entry, and keeps what other threads and processes have stored. This process
/// then uses the whole file.
void store_tuning(Backend& kernels, const BlockProblem& problem, Tuning tuning);

}  // namespace sievegrad::detail
