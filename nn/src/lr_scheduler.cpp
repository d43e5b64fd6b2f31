#include <sievegrad/nn/lr_scheduler.h>

#include <numbers>

#include "settings.h"

namespace sievegrad::optim::lr_scheduler {

LRScheduler::LRScheduler(Optimizer& optimizer) : optimizer_(optimizer) {
  for (ParamGroup& group : optimizer.param_groups())
    group.initial_lr = group.initial_lr.value_or(group.lr);
}

void LRScheduler::step() {
  ++steps_;
  apply();
}

void LRScheduler::set_last_epoch(std::int64_t steps) {
  detail::check_at_least("set_last_epoch: steps", steps, 0);
  steps_ = steps;
}

void LRScheduler::apply() {
  for (ParamGroup& group : optimizer_.param_groups()) {
    const double initial = group.initial_lr.value_or(group.lr);
    group.initial_lr = initial;
    group.lr = rate(initial, steps_);
  }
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

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min)
    : LRScheduler(optimizer), t_max_(t_max), eta_min_(eta_min) {
  detail::check_at_least("CosineAnnealingLR: t_max", t_max, 1);
  detail::check_at_least("CosineAnnealingLR: eta_min", eta_min, 0);
}

double CosineAnnealingLR::rate(double initial, std::int64_t steps) const {
  return eta_min_ + (initial - eta_min_) * (1 + std::cos(std::numbers::pi * steps / t_max_)) / 2;
}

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

SequentialLR::SequentialLR(Optimizer& optimizer,
                           std::vector<std::shared_ptr<LRScheduler>> schedulers,
                           std::vector<std::int64_t> milestones)
    : LRScheduler(optimizer),
      schedulers_(std::move(schedulers)),
      milestones_(std::move(milestones)) {
  if (schedulers_.size() != milestones_.size() + 1 || !std::ranges::is_sorted(milestones_) ||
      std::ranges::count(schedulers_, nullptr) > 0) {
    detail::fail<ValueError>(
        "SequentialLR: takes schedules, and an ascending milestone between each two.");
  }
  apply();
}

double SequentialLR::rate(double initial, std::int64_t steps) const {
  const auto phase = std::ranges::upper_bound(milestones_, steps) - milestones_.begin();
  return schedulers_[phase]->rate(initial, steps - (phase == 0 ? 0 : milestones_[phase - 1]));
}

}  // namespace sievegrad::optim::lr_scheduler
