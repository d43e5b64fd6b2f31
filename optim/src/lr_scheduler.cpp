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

double LRScheduler::rate_of(std::size_t /*group*/, double initial, std::int64_t steps) const {
  return rate(initial, steps);
}

double LRScheduler::next_rate_of(std::size_t /*group*/, double present, double initial,
                                 std::int64_t steps) const {
  return next_rate(present, initial, steps);
}

void LRScheduler::apply() {
  std::size_t index = 0;
  for (ParamGroup& group : optimizer_.param_groups()) {
    const double initial = group.initial_lr.value_or(group.lr);
    const bool is_behind =
        has_skipped_ && index < given_rates_.size() && group.lr == given_rates_[index];
    group.initial_lr = initial;
    group.lr = is_behind ? rate_of(index, initial, steps_)
                         : next_rate_of(index, group.lr, initial, steps_);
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

Settings LRScheduler::settings_of_parts(const std::vector<std::shared_ptr<LRScheduler>>& parts) {
  Settings all;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    for (const auto& [name, value] : parts[index]->settings()) {
      all.emplace(fmt::format("{}.{}", index, name), value);
    }
  }
  return all;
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
    : LRScheduler(optimizer), factors_(std::move(lr_lambda)) {
  apply();
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<Factor> lr_lambdas)
    : LRScheduler(optimizer), factors_(std::move(lr_lambdas)) {
  apply();
}

double LambdaLR::rate_of(std::size_t group, double initial, std::int64_t steps) const {
  const auto* each = std::get_if<std::vector<Factor>>(&factors_);
  const std::size_t groups = optimizer().param_groups().size();
  if (each != nullptr && each->size() != groups) {
    detail::fail<ValueError>("LambdaLR: has {} functions for {} groups.", each->size(), groups);
  }
  const Factor& factor = each != nullptr ? (*each)[group] : std::get<Factor>(factors_);
  if (!factor) detail::fail<ValueError>("LambdaLR: the function of group {} is empty.", group);
  return initial * factor(steps);
}

double LambdaLR::next_rate_of(std::size_t group, double /*present*/, double initial,
                              std::int64_t steps) const {
  return rate_of(group, initial, steps);
}

// The key that Python saves, with no numbers, tells this schedule's checkpoint from another's.
Settings LambdaLR::settings() const { return {{"lr_lambdas", std::vector<double>()}}; }

SequentialLR::SequentialLR(Optimizer& optimizer,
                           std::vector<std::shared_ptr<LRScheduler>> schedulers,
                           std::vector<std::int64_t> milestones)
    : LRScheduler(optimizer),
      schedulers_(std::move(schedulers)),
      milestones_(std::move(milestones)) {
  const detail::ErrorScope scope("SequentialLR");
  check_parts(schedulers_);
  if (schedulers_.size() != milestones_.size() + 1 || !std::ranges::is_sorted(milestones_)) {
    detail::fail<ValueError>("takes schedules, and an ascending milestone between each two.");
  }
  apply();
}

std::pair<const LRScheduler*, std::int64_t> SequentialLR::phase(std::int64_t steps) const {
  const auto index = std::ranges::upper_bound(milestones_, steps) - milestones_.begin();
  return {schedulers_[index].get(), steps - (index == 0 ? 0 : milestones_[index - 1])};
}

double SequentialLR::rate_of(std::size_t group, double initial, std::int64_t steps) const {
  const auto [schedule, own_steps] = phase(steps);
  return schedule->rate_of(group, initial, own_steps);
}

double SequentialLR::next_rate_of(std::size_t group, double present, double initial,
                                  std::int64_t steps) const {
  const auto [schedule, own_steps] = phase(steps);
  return own_steps == 0 ? schedule->rate_of(group, initial, 0)
                        : schedule->next_rate_of(group, present, initial, own_steps);
}

Settings SequentialLR::settings() const {
  Settings all = settings_of_parts(schedulers_);
  all.emplace("milestones", milestones_setting(milestones_));
  return all;
}

ChainedScheduler::ChainedScheduler(Optimizer& optimizer,
                                   std::vector<std::shared_ptr<LRScheduler>> schedulers)
    : LRScheduler(optimizer), schedulers_(std::move(schedulers)) {
  const detail::ErrorScope scope("ChainedScheduler");
  check_parts(schedulers_);
}

double ChainedScheduler::rate_of(std::size_t group, double initial, std::int64_t steps) const {
  for (const auto& schedule : schedulers_) initial = schedule->rate_of(group, initial, steps);
  return initial;
}

double ChainedScheduler::next_rate_of(std::size_t group, double present, double initial,
                                      std::int64_t steps) const {
  for (const auto& schedule : schedulers_)
    present = schedule->next_rate_of(group, present, initial, steps);
  return present;
}

Settings ChainedScheduler::settings() const { return settings_of_parts(schedulers_); }

}  // namespace sievegrad::optim::lr_scheduler
