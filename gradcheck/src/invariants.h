#pragma once

#include "round_trip.h"

namespace sievegrad::detail {

/// What must hold before differences mean anything: the function leaves its inputs alone, repeats
/// itself, ignores what is absent, and gives gradients that look like their leaves. This is the
/// first breach, if any. Throws if the function does not use its arguments.
std::optional<autograd::GradcheckFailure> first_breach(const RoundTrip& trip, double nondet_tol);

}  // namespace sievegrad::detail
