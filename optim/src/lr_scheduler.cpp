#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/optim/lr_scheduler.h>

#include <numbers>

namespace sievegrad::optim::lr_scheduler {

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
  for (ParamGroup& group : optimizer_.param_groups()) {
    const double initial = group.initial_lr.value_or(group.lr);
    group.initial_lr = initial;
    group.lr = rate(initial, steps_);
  }
  given_rates_ = get_last_lr();
  has_skipped_ = false;
}

void LRScheduler::set_last_epoch(std::int64_t steps) {
  detail::check_at_least("set_last_epoch: steps", steps, 0);
  has_skipped_ = has_skipped_ || steps != steps_;
  steps_ = steps;
}

double LRScheduler::next_rate(double /*present*/, double initial, std::int64_t steps) const {
  return rate(initial, steps);
}

void LRScheduler::apply() {
  std::size_t index = 0;
  for (ParamGroup& group : optimizer_.param_groups()) {
    const double initial = group.initial_lr.value_or(group.lr);
    const bool is_behind =
        has_skipped_ && index < given_rates_.size() && group.lr == given_rates_[index];
    group.initial_lr = initial;
    group.lr = is_behind ? rate(initial, steps_) : next_rate(group.lr, initial, steps_);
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

StepLR::StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma)
    : LRScheduler(optimizer), step_size_(step_size), gamma_(gamma) {
  detail::check_at_least("StepLR: step_size", step_size, 1);
  detail::check_at_least("StepLR: gamma", gamma, 0);
}

double StepLR::rate(double initial, std::int64_t steps) const {
  const std::int64_t drops = steps / step_size_;
  return initial * std::pow(gamma_, drops);
}

double StepLR::next_rate(double present, double /*initial*/, std::int64_t steps) const {
  return steps > 0 && steps % step_size_ == 0 ? present * gamma_ : present;
}

Settings StepLR::settings() const { return {{"step_size", step_size_}, {"gamma", gamma_}}; }

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min)
    : LRScheduler(optimizer), t_max_(t_max), eta_min_(eta_min) {
  detail::check_at_least("CosineAnnealingLR: t_max", t_max, 1);
  detail::check_at_least("CosineAnnealingLR: eta_min", eta_min, 0);
}

double CosineAnnealingLR::rate(double initial, std::int64_t steps) const {
  return eta_min_ + (initial - eta_min_) * (1 + std::cos(std::numbers::pi * steps / t_max_)) / 2;
}

double CosineAnnealingLR::next_rate(double present, double initial, std::int64_t steps) const {
  if (steps == 0) return present;
  const auto height = [&](std::int64_t at) { return 1 + std::cos(std::numbers::pi * at / t_max_); };
  // At the bottom of the curve there is nothing left to scale, so the rise is added.
  const bool leaves_bottom = (steps - 1) % t_max_ == 0 && (steps - 1) / t_max_ % 2 == 1;
  if (leaves_bottom) return present + (initial - eta_min_) * (2 - height(1)) / 2;
  // Within 1e-8 of the bottom the height rounds to zero.
  if (height(steps - 1) == 0) return present;
  return height(steps) / height(steps - 1) * (present - eta_min_) + eta_min_;
}

Settings CosineAnnealingLR::settings() const { return {{"T_max", t_max_}, {"eta_min", eta_min_}}; }

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones, double gamma)
    : LRScheduler(optimizer), milestones_(std::move(milestones)), gamma_(gamma) {
  detail::check_at_least("MultiStepLR: gamma", gamma, 0);
  std::sort(milestones_.begin(), milestones_.end());
  apply();
}

double MultiStepLR::rate(double initial, std::int64_t steps) const {
  return initial *
         std::pow(gamma_, std::ranges::upper_bound(milestones_, steps) - milestones_.begin());
}

double MultiStepLR::next_rate(double present, double /*initial*/, std::int64_t steps) const {
  return present * std::pow(gamma_, std::ranges::count(milestones_, steps));
}

Settings MultiStepLR::settings() const {
  return {{"milestones", std::vector<double>(milestones_.begin(), milestones_.end())},
          {"gamma", gamma_}};
}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor,
                   std::int64_t total_iters)
    : LRScheduler(optimizer),
      start_factor_(start_factor),
      end_factor_(end_factor),
      total_iters_(total_iters) {
  detail::check_fraction("LinearLR: start_factor", start_factor);
  detail::check_fraction("LinearLR: end_factor", end_factor);
  detail::check_at_least("LinearLR: total_iters", total_iters, 1);
  apply();
}

double LinearLR::rate(double initial, std::int64_t steps) const {
  const double progress = static_cast<double>(std::min(steps, total_iters_)) / total_iters_;
  return initial * std::lerp(start_factor_, end_factor_, progress);
}

double LinearLR::next_rate(double present, double initial, std::int64_t steps) const {
  if (steps == 0) return present * start_factor_;
  if (steps > total_iters_) return present;
  const double before = rate(1, steps - 1);
  // A start at zero leaves nothing to scale, so the first rise is added.
  return before == 0 ? present + rate(initial, steps) : present * (rate(1, steps) / before);
}

Settings LinearLR::settings() const {
  return {
      {"start_factor", start_factor_}, {"end_factor", end_factor_}, {"total_iters", total_iters_}};
}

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

double SequentialLR::rate(double initial, std::int64_t steps) const {
  const auto [schedule, own_steps] = phase(steps);
  return schedule->rate(initial, own_steps);
}

double SequentialLR::next_rate(double present, double initial, std::int64_t steps) const {
  const auto [schedule, own_steps] = phase(steps);
  return own_steps == 0 ? schedule->rate(initial, 0)
                        : schedule->next_rate(present, initial, own_steps);
}

Settings SequentialLR::settings() const {
  Settings all = settings_of_parts(schedulers_);
  all.emplace("milestones", std::vector<double>(milestones_.begin(), milestones_.end()));
  return all;
}

ChainedScheduler::ChainedScheduler(Optimizer& optimizer,
                                   std::vector<std::shared_ptr<LRScheduler>> schedulers)
    : LRScheduler(optimizer), schedulers_(std::move(schedulers)) {
  const detail::ErrorScope scope("ChainedScheduler");
  check_parts(schedulers_);
}

double ChainedScheduler::rate(double initial, std::int64_t steps) const {
  for (const auto& schedule : schedulers_) initial = schedule->rate(initial, steps);
  return initial;
}

double ChainedScheduler::next_rate(double present, double initial, std::int64_t steps) const {
  for (const auto& schedule : schedulers_) present = schedule->next_rate(present, initial, steps);
  return present;
}

Settings ChainedScheduler::settings() const { return settings_of_parts(schedulers_); }

}  // namespace sievegrad::optim::lr_scheduler
