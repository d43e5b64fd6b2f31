#pragma once

// A probe moves many variables at once, and compares one randomly weighted sum of the outputs'
// changes with what backward predicts. The bound on their difference is absolute, and no share of
// the sum, so one wrong entry stands out however many are right.

#include <span>

#include "slopes.h"

namespace sievegrad::detail {

/// A weighted sum of the outputs.
struct Projection {
  Numbers weights;
  Numbers noise;     ///< Of each weighted output.
  Numbers gradient;  ///< What backward claims for the sum.
};

/// Of `count` terms whose sum is `total`, the one that is left by always keeping the half whose
/// `sum(begin, end)` is larger in size.
template <class Sum>
Int worst_by_halving(Int count, double total, const Sum& sum) {
  Int begin = 0;
  for (Int end = count; end - begin > 1;) {
    const Int middle = begin + (end - begin) / 2;
    const double low = sum(begin, middle);
    const bool goes_low = !(std::abs(low) < std::abs(total - low));
    (goes_low ? end : begin) = middle;
    total = goes_low ? low : total - low;
  }
  return begin;
}

class Probe {
 public:
  /// `steps` are signed. With `may_be_kink`, claims may match the slopes to either side, or their
  /// mean, which proves something only if all steps have one sign.
  Probe(const FlatFunction& f, const Projection& sum, std::span<const Int> variables, Numbers steps,
        bool may_be_kink);

  const Numbers& steps() const { return steps_; }
  /// How far the sum's change over the steps is from the prediction, and the bound on that.
  double miss() const { return miss_; }
  double bound() const { return bound_; }
  /// The part of the bound that noise alone accounts for.
  double noise() const { return noise_; }

  /// The position of the variable that adds most to the miss, found by halving.
  Int culprit() const;

 private:
  struct Excess {
    double value;
    double noise;
  };
  /// The sum's change beyond the prediction, when some variables take a multiple of their steps.
  Excess excess(Int begin, Int end, double multiple) const;

  const FlatFunction* f_;
  const Projection* sum_;
  std::span<const Int> variables_;
  Numbers steps_;
  double miss_ = 0;
  double bound_ = 0;
  double noise_ = 0;
};

}  // namespace sievegrad::detail
