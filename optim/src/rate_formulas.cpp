#include <sievegrad/optim/detail/rate_formulas.h>

#include <algorithm>
#include <numbers>

#include "read_settings.h"

namespace sievegrad::detail {
namespace {

RateFormula step_formula(const optim::Settings& settings) {
  const double period = setting_at_least(settings, "step_size", 1);
  const double gamma = setting_at_least(settings, "gamma", 0);
  const auto rate = [=](double initial, double steps) {
    return initial * std::pow(gamma, std::floor(steps / period));
  };
  const auto next_rate = [=](double present, double /*initial*/, double steps, bool /*is_first*/) {
    return steps > 0 && std::fmod(steps, period) == 0 ? present * gamma : present;
  };
  return {rate, next_rate};
}

RateFormula multi_step_formula(const optim::Settings& settings) {
  const std::vector<double> milestones = numbers_of(settings.at("milestones"));
  const double gamma = setting_at_least(settings, "gamma", 0);
  const auto rate = [=](double initial, double steps) {
    const auto is_reached = [steps](double milestone) { return milestone <= steps; };
    return initial * std::pow(gamma, std::ranges::count_if(milestones, is_reached));
  };
  const auto next_rate = [=](double present, double /*initial*/, double steps, bool /*is_first*/) {
    return present * std::pow(gamma, std::ranges::count(milestones, steps));
  };
  return {rate, next_rate};
}

RateFormula linear_formula(const optim::Settings& settings) {
  const double start = fraction_setting(settings, "start_factor");
  const double end = fraction_setting(settings, "end_factor");
  const double length = setting_at_least(settings, "total_iters", 1);
  const auto rate = [=](double initial, double steps) {
    return initial * std::lerp(start, end, std::min(steps, length) / length);
  };
  const auto next_rate = [=](double present, double initial, double steps, bool is_first) {
    if (steps == 0) return present * start;
    if (is_first || steps < 0 || steps > length) return present;
    const double before = rate(1, steps - 1);
    // A start at zero leaves nothing to scale, so the first rise is added.
    return before == 0 ? present + rate(initial, steps) : present * (rate(1, steps) / before);
  };
  return {rate, next_rate};
}

RateFormula cosine_formula(const optim::Settings& settings) {
  const double half_period = setting_at_least(settings, "T_max", 1);
  const double lowest = setting_at_least(settings, "eta_min", 0);
  const auto height = [=](double steps) {
    return 1 + std::cos(std::numbers::pi * steps / half_period);
  };
  const auto rate = [=](double initial, double steps) {
    return lowest + (initial - lowest) * height(steps) / 2;
  };
  const auto next_rate = [=](double present, double initial, double steps, bool is_first) {
    if (is_first) return present;
    // At the bottom of the curve there is nothing left to scale, so the rise is added.
    const bool leaves_bottom = std::fmod(std::abs(steps - 1), 2 * half_period) == half_period;
    if (leaves_bottom) return present + (initial - lowest) * (2 - height(1)) / 2;
    // Within 1e-8 of the bottom the height rounds to zero.
    if (height(steps - 1) == 0) return present;
    return height(steps) / height(steps - 1) * (present - lowest) + lowest;
  };
  return {rate, next_rate};
}

}  // namespace

RateFormula rate_formula(std::string_view name, const optim::Settings& settings) {
  const ErrorScope scope(name);
  if (name == "StepLR") return step_formula(settings);
  if (name == "MultiStepLR") return multi_step_formula(settings);
  if (name == "LinearLR") return linear_formula(settings);
  if (name == "CosineAnnealingLR") return cosine_formula(settings);
  fail<ValueError>("is not a built-in schedule.");
}

}  // namespace sievegrad::detail
