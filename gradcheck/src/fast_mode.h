#pragma once

#include "judge.h"

namespace sievegrad::detail {

/// Shows whole groups of entries right by probes, and judges the entries that are left one by one.
Findings check_by_probes(const FlatFunction& f, std::uint64_t seed);

}  // namespace sievegrad::detail
