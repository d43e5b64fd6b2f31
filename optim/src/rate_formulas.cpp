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

RateFormula exponential_formula(const optim::Settings& settings) {
  const double gamma = setting_at_least(settings, "gamma", 0);
  const auto rate = [=](double initial, double steps) { return initial * std::pow(gamma, steps); };
  const auto next_rate = [=](double present, double /*initial*/, double /*steps*/, bool is_first) {
    return is_first ? present : present * gamma;
  };
  return {rate, next_rate};
}

RateFormula constant_formula(const optim::Settings& settings) {
  const double factor = fraction_setting(settings, "factor");
  const double length = setting_at_least(settings, "total_iters", 0);
  const auto rate = [=](double initial, double steps) {
    return steps < length ? initial * factor : initial;
  };
  const auto next_rate = [=](double present, double initial, double steps, bool /*is_first*/) {
    if (steps == 0) return present * factor;
    if (steps != length) return present;
    // A factor of zero leaves nothing to scale, so the rise is added.
    return factor == 0 ? present + initial : present * (1 / factor);
  };
  return {rate, next_rate};
}

RateFormula polynomial_formula(const optim::Settings& settings) {
  const double length = setting_at_least(settings, "total_iters", 1);
  const double power = setting_at_least(settings, "power", 0);
  const auto left = [=](double steps) { return 1 - std::min(steps, length) / length; };
  const auto rate = [=](double initial, double steps) {
    return initial * std::pow(left(steps), power);
  };
  const auto next_rate = [=](double present, double /*initial*/, double steps, bool is_first) {
    if (is_first || steps > length) return present;
    return present * std::pow(left(steps) / left(steps - 1), power);
  };
  return {rate, next_rate};
}

RateFormula warm_restart_formula(const optim::Settings& settings) {
  const double first_period = setting_at_least(settings, "T_0", 1);
  const double growth = setting_at_least(settings, "T_mult", 1);
  const double lowest = setting_at_least(settings, "eta_min", 0);
  if (growth != std::floor(growth)) fail<ValueError>("T_mult is {}, but must be whole.", growth);
  const auto rate = [=](double initial, double steps) {
    check_at_least("CosineAnnealingWarmRestarts: the epoch", steps, 0);
    double period = first_period;
    if (growth == 1) steps = std::fmod(steps, period);
    while (steps >= period) {
      steps -= period;
      period *= growth;
    }
    return lowest + (initial - lowest) * (1 + std::cos(std::numbers::pi * steps / period)) / 2;
  };
  const auto next_rate = [=](double /*present*/, double initial, double steps, bool /*is_first*/) {
    return rate(initial, steps);
  };
  return {rate, next_rate};
}

}  // namespace

double one_cycle(const optim::Settings& settings, double start, double turn, double end,
                 double steps) {
  const ErrorScope scope("OneCycleLR");
  const double total = setting_at_least(settings, "total_steps", 1);
  const double rise = fraction_setting(settings, "pct_start") * total - 1;
  const bool is_linear = number_setting(settings, "linear_annealing") != 0;
  for (const double bound : {start, turn, end}) check_at_least("a rate or momentum", bound, 0);
  if (steps > total) fail<ValueError>("this is step {}, but total_steps is {}.", steps, total);
  const auto anneal = [&](double from, double to, double first_step, double last_step) {
    const double share =
        last_step == first_step ? 1 : (steps - first_step) / (last_step - first_step);
    // The step after the last would take a line below zero, and such a rate cannot be loaded.
    return is_linear ? std::max((to - from) * share + from, 0.0)
                     : to + (from - to) / 2 * (std::cos(std::numbers::pi * share) + 1);
  };
  if (steps <= rise) return anneal(start, turn, 0, rise);
  if (number_setting(settings, "three_phase") == 0) return anneal(turn, end, rise, total - 1);
  return steps <= 2 * rise ? anneal(turn, start, rise, 2 * rise)
                           : anneal(start, end, 2 * rise, total - 1);
}

std::vector<double> plateau_rates(const optim::Settings& settings, Plateau& plateau, double metric,
                                  std::vector<double> rates, const std::vector<double>& lowest) {
  const ErrorScope scope("ReduceLROnPlateau");
  const double factor = number_setting(settings, "factor");
  const double patience = setting_at_least(settings, "patience", 0);
  const double threshold = setting_at_least(settings, "threshold", 0);
  const double cooldown = setting_at_least(settings, "cooldown", 0);
  const double eps = setting_at_least(settings, "eps", 0);
  if (!(factor >= 0 && factor < 1))
    fail<ValueError>("factor is {}, but must be in [0, 1).", factor);
  if (lowest.size() != rates.size())
    fail<ValueError>("has {} values of min_lr for {} groups.", lowest.size(), rates.size());
  const double margin = number_setting(settings, "mode_worse") > 0 ? -threshold : threshold;
  const double bar = number_setting(settings, "relative_threshold") != 0
                         ? plateau.best * (1 + margin)
                         : plateau.best + margin;
  const bool is_better = std::signbit(margin) ? metric < bar : metric > bar;
  if (is_better) plateau.best = metric;
  plateau.bad_epochs = is_better || plateau.cooldown_left > 0 ? 0 : plateau.bad_epochs + 1;
  if (plateau.cooldown_left > 0) --plateau.cooldown_left;
  if (static_cast<double>(plateau.bad_epochs) <= patience) return rates;
  plateau = {.best = plateau.best, .cooldown_left = static_cast<std::int64_t>(cooldown)};
  for (std::size_t i = 0; i < rates.size(); ++i) {
    const double reduced = std::max(rates[i] * factor, lowest[i]);
    if (rates[i] - reduced > eps) rates[i] = reduced;
  }
  return rates;
}

RateFormula rate_formula(std::string_view name, const optim::Settings& settings) {
  const ErrorScope scope(name);
  if (name == "StepLR") return step_formula(settings);
  if (name == "MultiStepLR") return multi_step_formula(settings);
  if (name == "LinearLR") return linear_formula(settings);
  if (name == "CosineAnnealingLR") return cosine_formula(settings);
  if (name == "ExponentialLR") return exponential_formula(settings);
  if (name == "ConstantLR") return constant_formula(settings);
  if (name == "PolynomialLR") return polynomial_formula(settings);
  if (name == "CosineAnnealingWarmRestarts") return warm_restart_formula(settings);
  fail<ValueError>("is not a built-in schedule.");
}

}  // namespace sievegrad::detail
