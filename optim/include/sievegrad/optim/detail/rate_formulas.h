#pragma once

// The formulas of the built-in learning-rate schedules, which the classes of both languages call.

#include <sievegrad/optim/optimizer.h>

#include <functional>

namespace sievegrad::detail {

/// The two forms of a schedule. Counts of steps are whole numbers, held as doubles because Python,
/// like PyTorch, takes periods that are not whole.
struct RateFormula {
  /// The rate after `steps` of this schedule alone.
  std::function<double(double initial, double steps)> rate;
  /// The rate that follows `present` at step number `steps`. The step that a new schedule takes
  /// `is_first`. Its number is 0, unless the schedule resumes a run from loaded rates.
  std::function<double(double present, double initial, double steps, bool is_first)> next_rate;
};

/// The formula of the BuiltInScheduler of this name, such as "StepLR". Refuses senseless settings.
RateFormula rate_formula(std::string_view name, const optim::Settings& settings);

/// OneCycleLR's rate or momentum after `steps`, on its way from `start` over `turn` to `end`.
/// Refuses senseless settings, and steps past the cycle's end.
double one_cycle(const optim::Settings& settings, double start, double turn, double end,
                 double steps);

/// What ReduceLROnPlateau remembers.
struct Plateau {
  double best = 0;
  std::int64_t bad_epochs = 0;
  std::int64_t cooldown_left = 0;
};

/// Notes a metric, and returns the next rate for each of `rates`, which stays above that of
/// `lowest`. The setting "mode_worse" is infinity if lower metrics are better, and else -infinity.
std::vector<double> plateau_rates(const optim::Settings& settings, Plateau& plateau, double metric,
                                  std::vector<double> rates, const std::vector<double>& lowest);

}  // namespace sievegrad::detail
