#pragma once

#include <sievegrad/nn/optimizer.h>

#pragma GCC visibility push(default)
namespace sievegrad::optim::lr_scheduler {

/// Sets each group's learning rate from the count of `step` calls and the rate that the group had
/// when a schedule first saw it. The optimizer must outlive it.
class LRScheduler {
 public:
  explicit LRScheduler(Optimizer& optimizer);
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;
  virtual ~LRScheduler() = default;

  /// Call it after the optimizer's step, once per batch or once per epoch.
  void step();
  std::int64_t last_epoch() const { return steps_; }
  /// For resuming. The rates stay as they are until the next `step`.
  void set_last_epoch(std::int64_t steps);
  std::vector<double> get_last_lr() const;

 protected:
  /// The rate after this many steps, for a group that started at `initial`.
  virtual double rate(double initial, std::int64_t steps) const = 0;
  /// Sets the rates for the present count. For a schedule that does not start at the initial rate.
  void apply();

 private:
  friend class SequentialLR;
  Optimizer& optimizer_;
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

/// lr = initial x gamma^(the count of milestones reached).
class MultiStepLR : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones, double gamma = 0.1);

 protected:
  double rate(double initial, std::int64_t steps) const override;

 private:
  std::vector<std::int64_t> milestones_;
  double gamma_;
};

/// Warm-up: a factor that moves in a line from `start_factor` to `end_factor`, and then stays.
class LinearLR : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    std::int64_t total_iters = 5);

 protected:
  double rate(double initial, std::int64_t steps) const override;

 private:
  double start_factor_;
  double end_factor_;
  std::int64_t total_iters_;
};

/// Each schedule in turn, starting afresh at each of the ascending milestones. Step this one alone.
class SequentialLR : public LRScheduler {
 public:
  SequentialLR(Optimizer& optimizer, std::vector<std::shared_ptr<LRScheduler>> schedulers,
               std::vector<std::int64_t> milestones);

 protected:
  double rate(double initial, std::int64_t steps) const override;

 private:
  std::vector<std::shared_ptr<LRScheduler>> schedulers_;
  std::vector<std::int64_t> milestones_;
};

}  // namespace sievegrad::optim::lr_scheduler
#pragma GCC visibility pop
