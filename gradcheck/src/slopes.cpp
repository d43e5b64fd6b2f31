#include "slopes.h"

namespace sievegrad::detail {
namespace {

double clear_size(const Slope& slope) {
  return 4 * slope.bound < slope.size() ? slope.size() - slope.bound : 0;
}

/// How many steps below `longest` the ladder starts. It skips those that change no output.
int first_rung(const FlatFunction& f, Int variable, double shortest, double longest) {
  constexpr int stride = 4;
  const int lowest = std::max<int>(
      std::lround((std::log(longest) - std::log(shortest)) / std::log(step_ratio)), 1);
  const auto is_flat = [&](int rung) {
    const double step = longest * std::pow(step_ratio, -rung);
    return f.along(variable, step) == f.value() && f.along(variable, -step) == f.value();
  };
  int rung = lowest;
  while (rung > stride && is_flat(rung - stride)) rung -= stride;
  return std::min(rung + 1, lowest);
}

}  // namespace

void Extrapolation::add(double step, double up, double down, double noise, bool may_be_kink) {
  if (is_done_) return;
  const double central = (up - down) / (2 * step);
  const double bend = (up + down) / (2 * step);  // Half the difference of the one-sided slopes.
  is_done_ = !std::isfinite(central + bend);
  if (!is_done_ && step_ > 0) {
    // On a curve, `central` errs with the square of the step, and `bend` grows with the step. What
    // is left of `bend` at a step of zero is a kink if it stays the same, and else an error.
    const double ratio = step / step_;
    const double slope = central_ + (central_ - central) / (ratio * ratio - 1);
    const double gap = (ratio * bend_ - bend) / (ratio - 1);
    const double drift = std::abs(gap - gap_);
    const bool is_kink = may_be_kink && std::abs(gap) > 8 * (drift + ratio * noise / step_);
    const double half_width = is_kink ? std::abs(gap) : 0;
    // The previous pair of steps, if there is one, removes the next order of both errors.
    const double odd = std::fmin(std::abs(central - central_), 2 * std::abs(slope - slope_));
    const double even = std::fmin(std::abs(gap), std::abs(gap_ - gap / (ratio * ratio * ratio)));
    const double residual = odd + (is_kink ? drift : even);
    const double unexplained = step_ * (odd + std::fmin(drift, even));
    // What shorter steps showed of noise still holds, even if these samples happen to line up. The
    // first pair is left out of that, since it cannot tell noise from a curve or a kink.
    const double roughness = std::max(roughness_, step_ * residual);
    const bool is_first = std::isnan(gap_);
    if (!is_first) roughness_ = roughness;
    const double scatter = roughness + noise;
    const Slope found{slope - half_width, slope + half_width, scatter / step_, scatter};
    const double shift =
        std::max(std::abs(found.low - best_.low), std::abs(found.high - best_.high));
    is_done_ = found.bound > 8 * best_.bound || shift > 3 * (found.bound + best_.bound) ||
               (knows_noise_ && !is_first && unexplained > 32 * noise);
    if (!is_done_ && found.bound <= best_.bound) best_ = found;
    slope_ = slope;
    gap_ = gap;
  }
  if (!is_done_) best_.reach = step;
  step_ = step;
  central_ = central;
  bend_ = bend;
}

Column measure_column(const FlatFunction& f, Int variable, double shortest, double longest,
                      const Numbers* noise) {
  const Numbers& value = f.value();
  const Tolerances& tolerances = f.tolerances();
  const double x = f.point()[variable];
  std::vector<Extrapolation> outputs(value.size(), Extrapolation(noise == nullptr));
  if (noise == nullptr) noise = &f.noise();
  for (int rung = first_rung(f, variable, shortest, longest); rung >= 0; --rung) {
    const double step = f.exact_step(variable, longest * std::pow(step_ratio, -rung));
    const Numbers above = f.along(variable, step);
    const Numbers below = f.along(variable, -step);
    // A kink that shows only over steps across zero may lie at zero, and not at the point.
    const bool may_be_kink = x == 0 || step <= std::abs(x);
    double largest = 0;
    double open_bound = 0;
    for (std::size_t i = 0; i < value.size(); ++i) {
      const double up = above[i] - value[i];
      const double down = below[i] - value[i];
      const double rounding = tolerances.unit * std::max(std::abs(up), std::abs(down));
      outputs[i].add(step, up, down, (*noise)[i] + rounding, may_be_kink);
      if (outputs[i].is_done()) {
        largest = std::max(largest, clear_size(outputs[i].best()));
      } else {
        open_bound = std::max(open_bound, rounding == 0 ? outputs[i].best().bound : HUGE_VAL);
      }
    }
    // Outputs that stay as they are need only be measured as finely as the others are judged.
    if (open_bound <= tolerances.rtol * largest / 100) break;
  }
  Column column;
  column.reserve(outputs.size());
  for (const Extrapolation& output : outputs) column.push_back(output.best());
  return column;
}

double steepest(const Column& column) {
  double largest = 0;
  for (const Slope& slope : column) largest = std::max(largest, clear_size(slope));
  return largest;
}

}  // namespace sievegrad::detail
