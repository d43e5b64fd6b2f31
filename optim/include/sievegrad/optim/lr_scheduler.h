#pragma once

#include <sievegrad/optim/optimizer.h>

#pragma GCC visibility push(default)
namespace sievegrad::optim::lr_scheduler {

/// The base of schedules, which give PyTorch's numbers: override `rate`. The built-in ones change
/// the rate that a group has, so several can be chained, and a rate that is set by hand lasts.
/// Their formulas below are for a schedule that acts alone. The optimizer must outlive it.
class LRScheduler {
 public:
  explicit LRScheduler(Optimizer& optimizer);
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;
  virtual ~LRScheduler() = default;

  /// Call it after the optimizer's step, once per batch or once per epoch.
  void step();
  /// Jumps to this count of steps, and to the rates that this schedule alone gives there.
  void step(std::int64_t epoch);
  std::int64_t last_epoch() const { return steps_; }
  /// For resuming. The rates stay as they are until the next `step`, which goes on from those that
  /// were restored, and jumps for the others.
  void set_last_epoch(std::int64_t steps);
  /// Each group's present rate.
  std::vector<double> get_last_lr() const;
  virtual Settings settings() const { return {}; }

 protected:
  /// The rate after this many steps of this schedule alone, for a group that started at `initial`.
  virtual double rate(double initial, std::int64_t steps) const = 0;
  /// The rate that follows `present` at step number `steps`, where 0 is the schedule's start.
  /// Unless it is overridden, that is `rate`.
  virtual double next_rate(double present, double initial, std::int64_t steps) const;
  /// Sets the rates for the present count. For a schedule that does not start at the initial rate.
  void apply();

 private:
  friend class ChainedScheduler;
  friend class SequentialLR;
  void check_parts(const std::vector<std::shared_ptr<LRScheduler>>& parts) const;
  static Settings settings_of_parts(const std::vector<std::shared_ptr<LRScheduler>>& parts);

  Optimizer& optimizer_;
  std::int64_t steps_ = 0;
  std::vector<double> given_rates_;  ///< As this schedule last left them.
  bool has_skipped_ = false;         ///< Whether the count has changed without them.
};

/// lr = initial x gamma^floor(steps / step_size).
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma = 0.1);

  Settings settings() const override;

 protected:
  double rate(double initial, std::int64_t steps) const override;
  double next_rate(double present, double initial, std::int64_t steps) const override;

 private:
  std::int64_t step_size_;
  double gamma_;
};

/// lr = eta_min + (initial - eta_min) (1 + cos(pi steps / t_max)) / 2.
class CosineAnnealingLR : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min = 0);

  Settings settings() const override;

 protected:
  double rate(double initial, std::int64_t steps) const override;
  double next_rate(double present, double initial, std::int64_t steps) const override;

 private:
  std::int64_t t_max_;
  double eta_min_;
};

/// lr = initial x gamma^(the count of milestones reached).
class MultiStepLR : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones, double gamma = 0.1);

  Settings settings() const override;

 protected:
  double rate(double initial, std::int64_t steps) const override;
  double next_rate(double present, double initial, std::int64_t steps) const override;

 private:
  std::vector<std::int64_t> milestones_;
  double gamma_;
};

/// Warm-up: a factor that moves in a line from `start_factor` to `end_factor`, and then stays.
class LinearLR : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    std::int64_t total_iters = 5);

  Settings settings() const override;

 protected:
  double rate(double initial, std::int64_t steps) const override;
  double next_rate(double present, double initial, std::int64_t steps) const override;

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

  Settings settings() const override;

 protected:
  double rate(double initial, std::int64_t steps) const override;
  double next_rate(double present, double initial, std::int64_t steps) const override;

 private:
  /// The schedule that is in turn after this many steps, and the count of its own steps.
  std::pair<const LRScheduler*, std::int64_t> phase(std::int64_t steps) const;

  std::vector<std::shared_ptr<LRScheduler>> schedulers_;
  std::vector<std::int64_t> milestones_;
};

/// All the schedules at every step, in their order. Step this one alone.
class ChainedScheduler : public LRScheduler {
 public:
  ChainedScheduler(Optimizer& optimizer, std::vector<std::shared_ptr<LRScheduler>> schedulers);

  Settings settings() const override;

 protected:
  double rate(double initial, std::int64_t steps) const override;
  double next_rate(double present, double initial, std::int64_t steps) const override;

 private:
  std::vector<std::shared_ptr<LRScheduler>> schedulers_;
};

}  // namespace sievegrad::optim::lr_scheduler
#pragma GCC visibility pop
