#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/optim/detail/rate_formulas.h>
#include <sievegrad/optim/lr_scheduler.h>

#include <algorithm>

namespace sievegrad::optim::lr_scheduler {
namespace {

std::vector<double> milestones_setting(const std::vector<std::int64_t>& milestones) {
  std::vector<double> sorted(milestones.begin(), milestones.end());
  std::ranges::sort(sorted);
  return sorted;
}

Settings settings_of_parts(const std::vector<std::shared_ptr<LRScheduler>>& parts) {
  Settings all;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    for (const auto& [name, value] : parts[index]->settings()) {
      all.emplace(fmt::format("{}.{}", index, name), value);
    }
  }
  return all;
}

}  // namespace

LRScheduler::LRScheduler(Optimizer& optimizer)
    : optimizer_(optimizer), given_rates_(get_last_lr()) {
  for (ParamGroup& group : optimizer.param_groups())
    group.initial_lr = group.initial_lr.value_or(group.lr);
}

void LRScheduler::step() {
  ++steps_;
  apply();
}

void LRScheduler::step(std::int64_t epoch) {
  detail::check_at_least("step: epoch", epoch, 0);
  steps_ = epoch;
  // With the count changed and the rates as this schedule left them, `apply` jumps.
  given_rates_ = get_last_lr();
  has_skipped_ = true;
  apply();
}

void LRScheduler::set_last_epoch(std::int64_t steps) {
  detail::check_at_least("set_last_epoch: steps", steps, 0);
  has_skipped_ = has_skipped_ || steps != steps_;
  steps_ = steps;
}

double LRScheduler::next_rate(double /*present*/, double initial, std::int64_t steps) const {
  return rate(initial, steps);
}

double LRScheduler::rate_of(std::size_t /*group*/, std::optional<double> present, double initial,
                            std::int64_t steps) const {
  return present ? next_rate(*present, initial, steps) : rate(initial, steps);
}

void LRScheduler::apply() {
  std::size_t index = 0;
  for (ParamGroup& group : optimizer_.param_groups()) {
    const double initial = group.initial_lr.value_or(group.lr);
    const bool is_behind =
        has_skipped_ && index < given_rates_.size() && group.lr == given_rates_[index];
    group.initial_lr = initial;
    group.lr = rate_of(index, is_behind ? std::nullopt : std::optional(group.lr), initial, steps_);
    ++index;
  }
  given_rates_ = get_last_lr();
  has_skipped_ = false;
}

void LRScheduler::check_parts(const std::vector<std::shared_ptr<LRScheduler>>& parts) const {
  const auto is_ours = [&](const auto& part) { return part && &part->optimizer_ == &optimizer_; };
  if (parts.empty() || !std::ranges::all_of(parts, is_ours)) {
    detail::fail<ValueError>(
        "takes one or more schedules, which must all be of its own optimizer.");
  }
}

std::vector<double> LRScheduler::get_last_lr() const {
  std::vector<double> rates;
  for (const ParamGroup& group : optimizer_.param_groups()) rates.push_back(group.lr);
  return rates;
}

BuiltInScheduler::BuiltInScheduler(Optimizer& optimizer, std::string_view formula,
                                   Settings settings)
    : LRScheduler(optimizer),
      settings_(std::move(settings)),
      formula_(std::make_shared<detail::RateFormula>(detail::rate_formula(formula, settings_))) {
  apply();
}

double BuiltInScheduler::rate(double initial, std::int64_t steps) const {
  return formula_->rate(initial, steps);
}

double BuiltInScheduler::next_rate(double present, double initial, std::int64_t steps) const {
  return formula_->next_rate(present, initial, steps, steps == 0);
}

StepLR::StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma)
    : BuiltInScheduler(optimizer, "StepLR", {{"step_size", step_size}, {"gamma", gamma}}) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min)
    : BuiltInScheduler(optimizer, "CosineAnnealingLR", {{"T_max", t_max}, {"eta_min", eta_min}}) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const std::vector<std::int64_t>& milestones,
                         double gamma)
    : BuiltInScheduler(optimizer, "MultiStepLR",
                       {{"milestones", milestones_setting(milestones)}, {"gamma", gamma}}) {}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor,
                   std::int64_t total_iters)
    : BuiltInScheduler(optimizer, "LinearLR",
                       {{"start_factor", start_factor},
                        {"end_factor", end_factor},
                        {"total_iters", total_iters}}) {}

LambdaLR::LambdaLR(Optimizer& optimizer, Factor lr_lambda)
    : BuiltInGroupScheduler(optimizer), factors_(std::move(lr_lambda)) {
  apply();
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<Factor> lr_lambdas)
    : BuiltInGroupScheduler(optimizer), factors_(std::move(lr_lambdas)) {
  apply();
}

double LambdaLR::rate_of(std::size_t group, std::optional<double> /*present*/, double initial,
                         std::int64_t steps) const {
  const auto* each = std::get_if<std::vector<Factor>>(&factors_);
  const std::size_t groups = optimizer().param_groups().size();
  if (each != nullptr && each->size() != groups) {
    detail::fail<ValueError>("LambdaLR: has {} functions for {} groups.", each->size(), groups);
  }
  const Factor& factor = each != nullptr ? (*each)[group] : std::get<Factor>(factors_);
  if (!factor) detail::fail<ValueError>("LambdaLR: the function of group {} is empty.", group);
  return initial * factor(steps);
}

// The key that Python saves, with no numbers, tells this schedule's checkpoint from another's.
Settings LambdaLR::settings() const { return {{"lr_lambdas", std::vector<double>()}}; }

SequentialLR::SequentialLR(Optimizer& optimizer,
                           std::vector<std::shared_ptr<LRScheduler>> schedulers,
                           std::vector<std::int64_t> milestones)
    : BuiltInGroupScheduler(optimizer),
      schedulers_(std::move(schedulers)),
      milestones_(std::move(milestones)) {
  const detail::ErrorScope scope("SequentialLR");
  check_parts(schedulers_);
  if (schedulers_.size() != milestones_.size() + 1 || !std::ranges::is_sorted(milestones_)) {
    detail::fail<ValueError>("takes schedules, and an ascending milestone between each two.");
  }
  apply();
}

double SequentialLR::rate_of(std::size_t group, std::optional<double> present, double initial,
                             std::int64_t steps) const {
  const auto turn = std::ranges::upper_bound(milestones_, steps) - milestones_.begin();
  const std::int64_t own_steps = steps - (turn == 0 ? 0 : milestones_[turn - 1]);
  return schedulers_[turn]->rate_of(group, own_steps == 0 ? std::nullopt : present, initial,
                                    own_steps);
}

Settings SequentialLR::settings() const {
  Settings all = settings_of_parts(schedulers_);
  all.emplace("milestones", milestones_setting(milestones_));
  return all;
}

ChainedScheduler::ChainedScheduler(Optimizer& optimizer,
                                   std::vector<std::shared_ptr<LRScheduler>> schedulers)
    : BuiltInGroupScheduler(optimizer), schedulers_(std::move(schedulers)) {
  const detail::ErrorScope scope("ChainedScheduler");
  check_parts(schedulers_);
}

double ChainedScheduler::rate_of(std::size_t group, std::optional<double> present, double initial,
                                 std::int64_t steps) const {
  double chained = present.value_or(initial);
  for (const auto& schedule : schedulers_) {
    chained = present ? schedule->rate_of(group, chained, initial, steps)
                      : schedule->rate_of(group, {}, chained, steps);
  }
  return chained;
}

Settings ChainedScheduler::settings() const { return settings_of_parts(schedulers_); }

}  // namespace sievegrad::optim::lr_scheduler
