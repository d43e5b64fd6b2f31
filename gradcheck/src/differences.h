#pragma once

// Judges entries of the Jacobian by finite differences. Both modes end here, so a failure never
// rests on a random probe.

#include "flat_function.h"

namespace sievegrad::detail {

/// The slopes of every output along one variable, over one step to either side.
struct Differences {
  Differences(const FlatFunction& f, Int variable, double size);

  double step;
  Numbers left;
  Numbers right;
  Numbers central;
};

/// The step that is tried first.
double first_step(const FlatFunction& f, Int variable);

/// What backward gives for one entry of a column.
struct Claim {
  Int output;
  double slope;
};

struct Mismatch {
  Int variable;
  Int output;
  double analytical;
  double numerical;
};

struct Findings {
  std::vector<Mismatch> mismatches{};
  Int kinks = 0;
  Int undecided = 0;
};

/// Adds the variable to the findings unless all claims hold. True if one is wrong.
bool judge(const FlatFunction& f, Int variable, const std::vector<Claim>& claims,
           Findings& findings);

/// Compares the whole Jacobian.
Findings check_fully(const FlatFunction& f);

}  // namespace sievegrad::detail
