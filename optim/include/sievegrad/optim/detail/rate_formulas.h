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

/// The formula of "StepLR", "MultiStepLR", "LinearLR" or "CosineAnnealingLR". Refuses senseless
/// settings.
RateFormula rate_formula(std::string_view name, const optim::Settings& settings);

}  // namespace sievegrad::detail
