#include "weighing.h"

namespace sievegrad::detail {

Numbers largest_claims(const FlatFunction& f, const Numbers& weights, std::mt19937_64& random) {
  Numbers sizes(f.point().size());
  for (int pass = 0; pass < 3; ++pass) {
    Numbers seed = weights;
    for (double& weight : seed) weight *= random_weight(random);
    const Numbers gradient = f.gradient(seed);
    for (std::size_t j = 0; j < sizes.size(); ++j)
      sizes[j] = std::isnan(gradient[j]) ? HUGE_VAL : std::max(sizes[j], std::abs(gradient[j]));
  }
  return sizes;
}

Weighing::Weighing(const FlatFunction& f, const Numbers& largest, bool evens_noise,
                   std::mt19937_64& random)
    : f_(f), noise_(f.noise()) {
  const Tolerances& tolerances = f.tolerances();
  // An output of zero has no rounding error until it moves, so it is given that of the others.
  for (std::size_t i = 0; i < noise_.size(); ++i) noise_[i] = f.value()[i] == 0 ? 0 : noise_[i];
  usual_noise_ = typical_size(noise_);
  if (usual_noise_ == 0) usual_noise_ = tolerances.unit;
  const double least = tolerances.unit * tolerances.unit;
  Numbers inverses;
  long double variance = 0;
  for (std::size_t i = 0; i < noise_.size(); ++i) {
    const double own = noise_[i] == 0 ? std::max(f.noise()[i], usual_noise_) : noise_[i];
    const double weight = !std::isfinite(own) ? least
                          : evens_noise       ? std::clamp(usual_noise_ / own, least, 1 / least)
                                              : 1;
    weights_.push_back(weight);
    inverses.push_back(1 / weight);
    noise_[i] = weight * own;
    if (std::isfinite(own)) variance += std::pow(1.0L * noise_[i], 2);
  }
  // Dividing by the weights makes the claims at outputs of little weight stand out.
  column_weights_ = largest_claims(f, inverses, random);
  const auto sum_noise = static_cast<double>(std::sqrt(variance));
  for (Int j = 0; j < std::ssize(largest); ++j) {
    const double weight = largest[j] / column_weights_[j];
    column_weights_[j] = std::isfinite(weight) ? weight : 0;
    const double tolerance = column_weights_[j] * (tolerances.atol + tolerances.rtol * largest[j]);
    needed_steps_.push_back(tolerance > 0 ? margin * sum_noise / (tolerance * f.scale(j))
                                          : HUGE_VAL);
  }
}

Projection Weighing::project(bool has_claims, std::mt19937_64& random) const {
  Projection sum{weights_, noise_, {}};
  for (std::size_t i = 0; i < weights_.size(); ++i)
    sum.weights[i] *= std::isfinite(f_.value()[i]) ? random_weight(random) : 0;
  sum.gradient = has_claims ? f_.gradient(sum.weights) : Numbers(f_.point().size());
  return sum;
}

}  // namespace sievegrad::detail
