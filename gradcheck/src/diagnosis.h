#pragma once

#include "judge.h"

namespace sievegrad::detail {

/// The mismatches in the order of their entries, each with what those of its input have in common.
std::vector<autograd::GradcheckFailure> diagnosed(const FlatFunction& f,
                                                  std::vector<Mismatch> mismatches);

}  // namespace sievegrad::detail
