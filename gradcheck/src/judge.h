#pragma once

// Judges what backward claims for one input entry against the measured slopes. Both modes end here,
// so a failure never rests on a random probe.

#include "slopes.h"

namespace sievegrad::detail {

/// What backward gives for one entry of a column.
struct Claim {
  Int output;
  double slope;
};

/// The claims that decide a variable, which may be chosen in the light of its measured column.
using ClaimSource = std::function<std::vector<Claim>(const Column&)>;

struct Mismatch {
  Int variable;
  Int output;
  double analytical;
  double numerical;
};

/// Mismatches wait for their diagnosis. All else that is found goes straight into the report.
struct Findings {
  autograd::GradcheckReport& report;
  std::vector<Mismatch> mismatches{};

  /// The doubt's input and index are filled in from `variable`.
  void add_doubt(const FlatFunction& f, Int variable, autograd::GradcheckDoubt doubt);
};

/// Adds the variable's verdict to the findings, and returns true if it is wrong. `largest_claim`
/// only guides the first step.
bool judge(const FlatFunction& f, Int variable, double largest_claim, const ClaimSource& claims,
           Findings& findings);

}  // namespace sievegrad::detail
