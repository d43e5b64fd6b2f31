#pragma once

// The tuner's search, which knows a kernel only by its parameters and by how long it takes.

#include <sievegrad/kernels/detail/tunable.h>

#include <functional>

namespace sievegrad::detail {

struct Trials {
  /// Runs the kernel and returns how long it took.
  std::function<double(Tuning)> seconds;
  std::function<bool(Tuning)> is_right;
};

struct SearchResult {
  /// Where the search ended, or the usual choices if that is no faster than they are.
  std::vector<Int> best;
  // These times come from a last run, in which the candidates alternate.
  double best_seconds = 0;
  double usual_seconds = 0;
  double start_seconds = 0;
  double end_seconds = 0;
  Int checked = 0;
  Int rejected = 0;  ///< Candidates whose results were wrong.
};

/// From `start`, moves one parameter at a time to its fastest choice, until none moves or the
/// trials have taken `budget` seconds. Fails if the usual choices give a wrong result.
SearchResult coordinate_search(const std::vector<KernelParameter>& parameters,
                               const std::vector<Int>& start, const Trials& trials, double budget);

}  // namespace sievegrad::detail
