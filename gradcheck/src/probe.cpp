#include "probe.h"

namespace sievegrad::detail {

Probe::Probe(const FlatFunction& f, const Projection& sum, std::span<const Int> variables,
             Numbers steps, bool may_be_kink)
    : f_(&f), sum_(&sum), variables_(variables), steps_(std::move(steps)) {
  Extrapolation extrapolation(false);
  for (int rung = 2; rung >= 0; --rung) {
    const double multiple = std::pow(step_ratio, -rung);
    const Excess up = excess(0, std::ssize(steps_), multiple);
    const Excess down = excess(0, std::ssize(steps_), -multiple);
    const double noise = std::max(up.noise, down.noise);
    extrapolation.add(multiple, up.value, down.value, noise, may_be_kink);
    noise_ = noise * step_ratio;
  }
  const Slope& slope = extrapolation.best();
  const double miss =
      std::min({std::abs(slope.low), std::abs(slope.high), std::abs(slope.middle())});
  miss_ = std::isnan(miss) ? 0 : miss;
  bound_ = slope.bound;
}

Probe::Excess Probe::excess(Int begin, Int end, double multiple) const {
  const double unit = f_->tolerances().unit;
  Numbers x = f_->point();
  long double total = 0;
  long double variance = 0;  // Its range holds the square of any double.
  for (Int k = begin; k < end; ++k) {
    const Int j = variables_[k];
    if (!std::isfinite(x[j])) continue;
    x[j] = f_->moved(j, multiple * steps_[k]);
    const long double predicted = sum_->gradient[j] * (x[j] - f_->point()[j]);
    total -= predicted;
    variance += (unit * predicted) * (unit * predicted);
  }
  const Numbers y = f_->at(x);
  for (std::size_t i = 0; i < y.size(); ++i) {
    if (sum_->weights[i] == 0 || y[i] == f_->value()[i]) continue;
    const long double change = sum_->weights[i] * (y[i] - f_->value()[i]);
    const long double noise = sum_->noise[i] + unit * std::abs(change);
    total += change;
    variance += noise * noise;
  }
  return {static_cast<double>(total), static_cast<double>(std::sqrt(variance))};
}

Int Probe::culprit() const {
  const auto miss_of = [&](Int begin, Int end) {
    return excess(begin, end, 1 / step_ratio).value - excess(begin, end, -1 / step_ratio).value;
  };
  const Int count = std::ssize(steps_);
  return worst_by_halving(count, count > 1 ? miss_of(0, count) : 0, miss_of);
}

}  // namespace sievegrad::detail
