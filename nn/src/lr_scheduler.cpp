#include <sievegrad/nn/lr_scheduler.h>

#include <numbers>

#include "settings.h"

namespace sievegrad::optim::lr_scheduler {

LRScheduler::LRScheduler(Optimizer& optimizer) : optimizer_(optimizer), initial_(get_last_lr()) {}

void LRScheduler::step() {
  ++steps_;
  std::deque<ParamGroup>& groups = optimizer_.param_groups();
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (i == initial_.size()) initial_.push_back(groups[i].lr);
    groups[i].lr = rate(initial_[i], steps_);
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

}  // namespace sievegrad::optim::lr_scheduler
