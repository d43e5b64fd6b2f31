#pragma once

#include "differences.h"

namespace sievegrad::detail {

struct Probing {
  Findings findings;
  /// The relative error from which one entry of typical size stands out. Infinite if none would.
  double resolution;
};

/// Compares random weighted sums of the Jacobian, and bisects those that disagree.
Probing check_by_probes(const FlatFunction& f, std::uint64_t seed);

}  // namespace sievegrad::detail
