#pragma once

#include <cfloat>
#include <cmath>
#include <random>

#include "round_trip.h"

namespace sievegrad::detail {

using Numbers = std::vector<double>;

struct Tolerances {
  double unit = 0;  ///< The machine epsilon of the coarsest dtype involved.
  double eps = 0;
  double atol = 0;
  double rtol = 0;
};

/// Which slot an element of a joined vector lies in, and where.
struct Place {
  const Slot& slot;
  Int entry;
  Int first;  ///< The slot's first element.

  Shape index() const { return slot.entries.index_of(entry); }
};
Place place_of(const std::vector<Slot>& slots, Int element);
Int total_size(const std::vector<Slot>& slots);

/// The tensors' elements end to end. An undefined tensor stands for zeros.
Numbers joined_numbers(const Tensors& vectors, const std::vector<Slot>& slots);
Tensors split_numbers(const Numbers& numbers, const std::vector<Slot>& slots);

/// A size from 0.5 to 1 with a random sign, so that no entry is weighted out of a sum.
double random_weight(std::mt19937_64& random);
/// The median of the finite, nonzero magnitudes, or 0.
double typical_size(Numbers numbers);

/// A function from one vector to another, around one point.
class FlatFunction {
 public:
  FlatFunction(const RoundTrip& trip, const Tolerances& tolerances, Numbers point);

  const RoundTrip& trip() const { return trip_; }
  const Tolerances& tolerances() const { return tolerances_; }
  const Numbers& point() const { return point_; }
  const Numbers& value() const { return value_; }
  /// How far rounding, or an inexact method, may move each output.
  const Numbers& noise() const { return noise_; }
  /// The largest finite magnitude of an output, or 1 if all are 0 or mere rounding errors.
  double magnitude() const { return magnitude_; }
  /// Passes through the function so far, forward and backward.
  Int calls() const { return calls_; }

  /// NaN where the function refuses, since a step may leave its domain.
  Numbers at(const Numbers& x) const;
  /// With one variable moved.
  Numbers along(Int variable, double step) const;
  /// The gradient at the point of the outputs' sum, weighted by `seed`.
  Numbers gradient(const Numbers& seed) const;
  Numbers row(Int output) const;
  /// The outputs' derivatives along `direction`, by forward mode.
  Numbers tangent(const Numbers& direction) const;

  /// The point's element plus `step`, as its dtype holds it.
  double moved(Int variable, double step) const;
  /// The nearest positive step that the variable can take to both sides without being rounded.
  double exact_step(Int variable, double step) const;
  /// The typical size of the elements of the variable's input.
  double typical(Int variable) const;
  /// The variable's own size, or the typical one if it is 0.
  double scale(Int variable) const;
  /// A longer step would tell of the function's trend, and no longer of its slope at the point.
  double longest_step(Int variable) const;
  /// A relative change that thousands of roundings can add up to: 2e-12, or in float32 6e-6.
  double residue() const { return std::pow(tolerances_.unit, 0.75); }
  /// Smaller numbers lose digits.
  double underflow() const { return tolerances_.unit == DBL_EPSILON ? DBL_MIN : FLT_MIN; }
  /// Whether a derivative so small counts as zero, given that no step shows a slope either.
  bool is_negligible(Int variable, double derivative) const;

 private:
  Numbers deviations(double relative_step) const;
  void measure_noise();

  const RoundTrip& trip_;
  Tolerances tolerances_;
  Numbers point_;
  Numbers typical_;
  Tensors leaves_;
  Tensors results_;
  Numbers value_;
  Numbers noise_;
  double magnitude_ = 0;
  mutable Int calls_ = 0;
};

}  // namespace sievegrad::detail
