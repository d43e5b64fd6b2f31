#pragma once

// Learning-rate schedules. A checkpoint holds one schedule, so join several in a ChainedScheduler.

#include <sievegrad/optim/optimizer.h>

#include <functional>

namespace sievegrad::detail {
struct RateFormula;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad::optim::lr_scheduler {

/// The base of schedules, which give PyTorch's numbers: override `rate`. All but LambdaLR,
/// OneCycleLR and CosineAnnealingWarmRestarts change the rate that a group has, so several can be
/// chained, and a rate that is set by hand lasts. Their formulas below are for a schedule that acts
/// alone. The optimizer must outlive it.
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
  /// The count of steps so far.
  std::int64_t last_epoch() const { return steps_; }
  /// For resuming. The rates stay as they are until the next `step`, which goes on from those that
  /// were restored, and jumps for the others.
  void set_last_epoch(std::int64_t steps);
  /// Each group's present rate.
  std::vector<double> get_last_lr() const;
  /// The options, which a checkpoint holds and compares.
  virtual Settings settings() const { return {}; }

  /// What it remembers besides the count of steps, under Python's names, for a checkpoint.
  using Memory = std::map<std::string, double>;
  virtual Memory memory() const { return {}; }
  virtual void set_memory(const Memory& /*memory*/) {}
  /// The momentum that it gives the optimizer after this many steps, if it gives any.
  virtual std::optional<double> momentum_at(std::int64_t /*steps*/) const { return {}; }

 protected:
  /// The rate after this many steps of this schedule alone, for a group that started at `initial`.
  virtual double rate(double initial, std::int64_t steps) const = 0;
  /// The rate that follows `present` at step number `steps`, where 0 is the schedule's start.
  /// Unless it is overridden, that is `rate`.
  virtual double next_rate(double present, double initial, std::int64_t steps) const;
  /// Sets the rates for the present count. For a schedule that does not start at the initial rate.
  void apply();
  const Optimizer& optimizer() const { return optimizer_; }
  Optimizer& optimizer() { return optimizer_; }

 private:
  friend class ChainedScheduler;
  friend class BuiltInGroupScheduler;
  friend class SequentialLR;
  /// The `next_rate` after `present` for the group at that index, or without one its `rate`.
  virtual double rate_of(std::size_t group, std::optional<double> present, double initial,
                         std::int64_t steps) const;
  void check_parts(const std::vector<std::shared_ptr<LRScheduler>>& parts) const;

  Optimizer& optimizer_;
  std::int64_t steps_ = 0;
  std::vector<double> given_rates_;  ///< As this schedule last left them.
  bool has_skipped_ = false;         ///< Whether the count has changed without them.
};

/// The base of the next eight schedules, whose formulas are those that Python's classes call.
class BuiltInScheduler : public LRScheduler {
 public:
  Settings settings() const override { return settings_; }

 protected:
  BuiltInScheduler(Optimizer& optimizer, std::string_view formula, Settings settings);
  double rate(double initial, std::int64_t steps) const override;
  double next_rate(double present, double initial, std::int64_t steps) const override;

 private:
  Settings settings_;
  std::shared_ptr<const detail::RateFormula> formula_;
};

/// lr = initial x gamma^floor(steps / step_size).
class StepLR : public BuiltInScheduler {
 public:
  StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma = 0.1);
};

/// lr = eta_min + (initial - eta_min) (1 + cos(pi steps / t_max)) / 2.
class CosineAnnealingLR : public BuiltInScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min = 0);
};

/// lr = initial x gamma^(the count of milestones reached).
class MultiStepLR : public BuiltInScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, const std::vector<std::int64_t>& milestones,
              double gamma = 0.1);
};

/// Warm-up: a factor that moves in a line from `start_factor` to `end_factor`, and then stays.
class LinearLR : public BuiltInScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    std::int64_t total_iters = 5);
};

/// lr = initial x gamma^steps.
class ExponentialLR : public BuiltInScheduler {
 public:
  ExponentialLR(Optimizer& optimizer, double gamma);
};

/// lr = initial x factor for the first `total_iters` steps, and then the initial rate.
class ConstantLR : public BuiltInScheduler {
 public:
  explicit ConstantLR(Optimizer& optimizer, double factor = 1.0 / 3, std::int64_t total_iters = 5);
};

/// lr = initial x (1 - steps / total_iters)^power, and then 0.
class PolynomialLR : public BuiltInScheduler {
 public:
  explicit PolynomialLR(Optimizer& optimizer, std::int64_t total_iters = 5, double power = 1);
};

/// Half a cosine from the initial rate down to `eta_min`, over and over. The first takes `t_0`
/// steps, and each later one `t_mult` times as many as the one before.
class CosineAnnealingWarmRestarts : public BuiltInScheduler {
 public:
  CosineAnnealingWarmRestarts(Optimizer& optimizer, std::int64_t t_0, std::int64_t t_mult = 1,
                              double eta_min = 0);
};

/// The base of the remaining schedules, which define `rate_of` since their groups may differ.
class BuiltInGroupScheduler : public LRScheduler {
 protected:
  explicit BuiltInGroupScheduler(Optimizer& optimizer) : LRScheduler(optimizer) {}
  double rate(double initial, std::int64_t steps) const final {
    return rate_of(0, {}, initial, steps);
  }
};

/// lr = initial x lr_lambda(steps). A checkpoint does not hold the functions.
class LambdaLR : public BuiltInGroupScheduler {
 public:
  using Factor = std::function<double(std::int64_t steps)>;

  LambdaLR(Optimizer& optimizer, Factor lr_lambda);
  /// One function for each group.
  LambdaLR(Optimizer& optimizer, std::vector<Factor> lr_lambdas);

  Settings settings() const override;

 private:
  double rate_of(std::size_t group, std::optional<double> present, double initial,
                 std::int64_t steps) const override;

  std::variant<Factor, std::vector<Factor>> factors_;
};

/// The curve along which `OneCycleLR` moves the rate.
enum class Annealing : std::uint8_t { Cos, Linear };

/// Options of `OneCycleLR`.
struct OneCycleOptions {
  /// The share of the steps in which the rate rises.
  double pct_start = 0.3;
  Annealing anneal_strategy = Annealing::Cos;
  /// Move the momentum, or the first beta, down while the rate rises, and then up again.
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  /// Fall back to the first rate as fast as it rose, and only then to the last.
  bool three_phase = false;
};

/// The rate rises from max_lr / div_factor to max_lr, and falls to that first rate divided by
/// final_div_factor. The optimizer's own rate plays no part. All groups get the same momentum.
class OneCycleLR : public BuiltInGroupScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, double max_lr, std::int64_t total_steps,
             const OneCycleOptions& options = {});
  /// One peak for each group.
  OneCycleLR(Optimizer& optimizer, std::vector<double> max_lr, std::int64_t total_steps,
             const OneCycleOptions& options = {});

  Settings settings() const override { return settings_; }
  std::optional<double> momentum_at(std::int64_t steps) const override;

 private:
  double rate_of(std::size_t group, std::optional<double> present, double initial,
                 std::int64_t steps) const override;

  std::vector<double> max_lr_;
  OneCycleOptions options_;
  Settings settings_;
};

/// Whether a lower or a higher metric is better.
enum class PlateauMode : std::uint8_t { Min, Max };
/// Whether the threshold is relative to the best metric, or absolute.
enum class ThresholdMode : std::uint8_t { Rel, Abs };

/// Options of `ReduceLROnPlateau`.
struct PlateauOptions {
  /// Whether a lower or a higher metric is better.
  PlateauMode mode = PlateauMode::Min;
  double factor = 0.1;
  std::int64_t patience = 10;
  /// By how much a metric must beat the best one.
  double threshold = 1e-4;
  ThresholdMode threshold_mode = ThresholdMode::Rel;
  /// The steps after a reduction that do not count.
  std::int64_t cooldown = 0;
  /// One lowest rate for all groups, or one for each.
  std::vector<double> min_lr{0};
  /// A reduction by no more than this is left out.
  double eps = 1e-8;
};

/// Multiplies the rate by a factor when a metric has not improved for more than `patience` steps.
/// It cannot be part of another schedule.
class ReduceLROnPlateau : public BuiltInGroupScheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options = {});

  /// Call it with the newest value of the metric, such as a validation loss.
  void step(double metric);
  Settings settings() const override { return settings_; }
  Memory memory() const override { return memory_; }
  void set_memory(const Memory& memory) override { memory_ = memory; }

 private:
  double rate_of(std::size_t group, std::optional<double> present, double initial,
                 std::int64_t steps) const override;
  std::vector<double> lowest_rates() const;

  std::vector<double> min_lr_;
  Settings settings_;
  Memory memory_;
};

/// Each schedule in turn, starting afresh at each of the ascending milestones. Step this one alone.
class SequentialLR : public BuiltInGroupScheduler {
 public:
  SequentialLR(Optimizer& optimizer, std::vector<std::shared_ptr<LRScheduler>> schedulers,
               std::vector<std::int64_t> milestones);

  Settings settings() const override;
  std::optional<double> momentum_at(std::int64_t steps) const override;

 private:
  double rate_of(std::size_t group, std::optional<double> present, double initial,
                 std::int64_t steps) const override;

  std::vector<std::shared_ptr<LRScheduler>> schedulers_;
  std::vector<std::int64_t> milestones_;
};

/// All the schedules at every step, in their order. Step this one alone.
class ChainedScheduler : public BuiltInGroupScheduler {
 public:
  ChainedScheduler(Optimizer& optimizer, std::vector<std::shared_ptr<LRScheduler>> schedulers);

  Settings settings() const override;
  std::optional<double> momentum_at(std::int64_t steps) const override;

 private:
  double rate_of(std::size_t group, std::optional<double> present, double initial,
                 std::int64_t steps) const override;

  std::vector<std::shared_ptr<LRScheduler>> schedulers_;
};

}  // namespace sievegrad::optim::lr_scheduler
#pragma GCC visibility pop
