#pragma once

// The stages of a check, in their order.

#include "judge.h"

namespace sievegrad::detail {

/// What must hold before differences mean anything: the function leaves its inputs alone, repeats
/// itself, ignores what is absent, and gives gradients that look like their leaves. This is the
/// first breach, if any. Throws if the function does not use its arguments.
std::optional<autograd::GradcheckFailure> first_breach(const RoundTrip& trip, double nondet_tol);

/// Compares the whole Jacobian.
void check_fully(const FlatFunction& f, Findings& findings);

/// Shows whole groups of entries right by probes, and judges the entries that are left one by one.
void check_by_probes(const FlatFunction& f, std::uint64_t seed, Findings& findings);

/// Shows that the tangents agree with the gradients, and judges the entries at which they do not.
void check_forward_mode(const FlatFunction& f, std::uint64_t seed, Findings& findings);

/// The mismatches in the order of their entries, each with what those of its input have in common.
std::vector<autograd::GradcheckFailure> diagnosed(const FlatFunction& f,
                                                  std::vector<Mismatch> mismatches);

/// The first input's pattern and those with failures, and a table of the failures.
std::string html_pictures(const autograd::GradcheckReport& report);

}  // namespace sievegrad::detail
