#pragma once

#include "probe.h"

namespace sievegrad::detail {

/// Estimates the largest claim in each column from a few random sums of the outputs, each of which
/// is first multiplied by its weight. It is infinite where a claim is not finite.
Numbers largest_claims(const FlatFunction& f, const Numbers& weights, std::mt19937_64& random);

/// How much each output counts in a probe, and what that leaves visible of each variable.
class Weighing {
 public:
  /// With `evens_noise`, all outputs get the same noise, so that large ones do not drown small
  /// ones. Without it they count alike, so that the curves of small ones do not drown the rest.
  Weighing(const FlatFunction& f, const Numbers& largest, bool evens_noise,
           std::mt19937_64& random);

  /// A new random sum. Its gradient is left zero unless it `has_claims`.
  Projection project(bool has_claims, std::mt19937_64& random) const;

  /// The weight of the outputs at which the variable's large claims lie.
  double weight_of(Int variable) const { return column_weights_[variable]; }
  /// The relative step at which each variable's tolerance is `margin` times a probe's noise.
  const Numbers& needed_steps() const { return needed_steps_; }
  double usual_noise() const { return usual_noise_; }

  static constexpr double margin = 256;

 private:
  const FlatFunction& f_;
  double usual_noise_;
  Numbers weights_;
  Numbers noise_;
  Numbers column_weights_;
  Numbers needed_steps_;
};

}  // namespace sievegrad::detail
