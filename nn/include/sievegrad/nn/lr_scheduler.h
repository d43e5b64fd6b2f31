#pragma once

#include <sievegrad/nn/optimizer.h>

#pragma GCC visibility push(default)
namespace sievegrad::optim::lr_scheduler {

/// Sets each group's learning rate from the count of `step` calls and the rate that the group had
/// when the schedule first saw it. The optimizer must outlive it.
class LRScheduler {
 public:
  explicit LRScheduler(Optimizer& optimizer);
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;
  virtual ~LRScheduler() = default;

  /// Call it after the optimizer's step, once per batch or once per epoch.
  void step();
  std::int64_t last_epoch() const { return steps_; }
  std::vector<double> get_last_lr() const;

 protected:
  virtual double rate(double initial, std::int64_t steps) const = 0;

 private:
  Optimizer& optimizer_;
  std::vector<double> initial_;
  std::int64_t steps_ = 0;
};

/// lr = initial x gamma^floor(steps / step_size).
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma = 0.1);

 protected:
  double rate(double initial, std::int64_t steps) const override;

 private:
  std::int64_t step_size_;
  double gamma_;
};

/// lr = eta_min + (initial - eta_min) (1 + cos(pi steps / t_max)) / 2.
class CosineAnnealingLR : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min = 0);

 protected:
  double rate(double initial, std::int64_t steps) const override;

 private:
  std::int64_t t_max_;
  double eta_min_;
};

}  // namespace sievegrad::optim::lr_scheduler
#pragma GCC visibility pop
