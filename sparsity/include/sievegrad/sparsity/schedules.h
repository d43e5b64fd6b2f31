#pragma once

// Rules that change the patterns of a model's sparse parameters during training. They rewire
// with the public parts in rewiring.h and sparsify.h alone. In BSR and BSC they drop and grow whole
// blocks, and in 2:4 SET and RigL swap entries within their groups.

#include <sievegrad/nn/module.h>
#include <sievegrad/optim/optimizer.h>
#include <sievegrad/sparsity/rewiring.h>
#include <sievegrad/sparsity/sparsify.h>

#include <functional>
#include <optional>

#pragma GCC visibility push(default)
namespace sievegrad::sparsity {

/// What a schedule needs to go on where another stopped.
struct ScheduleState {
  std::int64_t steps = 0;
  /// Each weight's stored count at the start.
  std::vector<std::int64_t> initial_counts{};
};

/// What a schedule reads of a model and of its optimizer, which Python's classes also supply.
struct TrainedParameters {
  static TrainedParameters of(const nn::Module& model, optim::Optimizer& optimizer);

  nn::NamedTensors parameters;
  /// The optimizer's groups, which are read again at each step. They must outlive the schedule.
  const std::deque<optim::ParamGroup>* groups = nullptr;
  /// If set, it is called when a step has changed a pattern, to carry the optimizer's state over.
  std::function<void()> follow_patterns{};
};

/// The base of rules: override `update`. The optimizer must outlive it.
class Schedule {
 public:
  /// Updates at every `interval`-th step those of the model's sparse parameters that the optimizer
  /// trains at that time. The others, which it does not hold or which are frozen, are left alone.
  Schedule(const nn::Module& model, optim::Optimizer& optimizer, std::int64_t interval)
      : Schedule(TrainedParameters::of(model, optimizer), interval) {}
  Schedule(const TrainedParameters& trained, std::int64_t interval);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;
  virtual ~Schedule() = default;

  /// Call it after each of the optimizer's steps. True if it changed a pattern.
  bool step();
  /// The count of steps so far.
  std::int64_t steps() const { return state_.steps; }
  /// The state for a checkpoint, and its loading. Load the model first.
  const ScheduleState& state() const { return state_; }
  void load_state(const ScheduleState& state);
  /// Throws as `load_state` would.
  void check_state(const ScheduleState& state) const;
  /// All the model's sparse parameters, trained or not.
  const Tensors& weights() const { return weights_; }

 protected:
  /// Whether to update after this many steps.
  virtual bool is_due(std::int64_t steps) const;
  /// The dotted name of `weights()[index]`.
  const std::string& name(std::size_t index) const { return names_[index]; }
  /// The optimizer's groups.
  const std::deque<optim::ParamGroup>& param_groups() const { return *groups_; }
  /// False if the weight is frozen or not held, or if its group has a rate of 0 while others train.
  bool is_trained(std::size_t index) const;
  /// Runs at a step that is due, before any weight changes.
  virtual void prepare_update() {}
  /// Rewires the trained `weights()[index]`, if the rule says so, and returns whether it did.
  virtual bool update(std::size_t index) = 0;
  /// Runs at the end of every `step`.
  virtual void prepare_next_step() {}
  /// Runs at the end of `load_state`.
  virtual void resume() { prepare_next_step(); }

 private:
  Tensors weights_;
  std::vector<std::string> names_;
  const std::deque<optim::ParamGroup>* groups_;
  std::function<void()> follow_patterns_;
  std::int64_t interval_;
  ScheduleState state_;
};

/// Options of `SET`. It updates at every `interval`-th step.
struct SETOptions {
  std::int64_t interval = 100;
  /// The share of stored entries that one update replaces.
  double drop_fraction = 0.3;
  /// If set, the share falls along a cosine to 0 at this step, after which patterns stay.
  std::optional<std::int64_t> end_step{};
};

/// Sparse evolutionary training: drops the smallest entries and grows as many at random, as zeros.
/// A weight is left alone if the optimizer has stepped only others since the last change, because
/// zeros that no gradient reaches would stay zeros.
class SET : public Schedule {
 public:
  SET(const nn::Module& model, optim::Optimizer& optimizer, const SETOptions& options = {})
      : SET(TrainedParameters::of(model, optimizer), options) {}
  SET(const TrainedParameters& trained, const SETOptions& options);

 protected:
  void prepare_update() override;
  bool update(std::size_t index) override;
  void prepare_next_step() override;
  void resume() override;

 private:
  void watch_parameters();

  SETOptions options_;
  /// Each parameter, with a function that tells whether it has been written to.
  std::vector<std::pair<Tensor, std::function<bool()>>> watched_;
  bool renews_watch_ = false;  ///< Whether to watch afresh at the end of this step.
  Tensors stepped_;
};

/// Options of `RigL`. The first three are those of `SETOptions`.
struct RigLOptions {
  std::int64_t interval = 100;
  double drop_fraction = 0.3;
  std::optional<std::int64_t> end_step{};
  /// Score this many sampled entries for each one grown. If unset, every position is scored, except
  /// in a weight of over 2^26 positions that stores under a thousandth of them, where this is 10.
  std::optional<std::int64_t> candidates_per_entry{};
};

/// As SET, but grows where the last step's gradient was largest in magnitude. See
/// GradientRecorder for the uses of a weight that it can follow; with any other, `step` throws.
class RigL : public Schedule {
 public:
  RigL(const nn::Module& model, optim::Optimizer& optimizer, const RigLOptions& options = {})
      : RigL(TrainedParameters::of(model, optimizer), options) {}
  RigL(const TrainedParameters& trained, const RigLOptions& options);

 protected:
  void prepare_update() override;
  bool update(std::size_t index) override;
  void prepare_next_step() override;

 private:
  RigLOptions options_;
  std::vector<std::optional<GradientRecorder>> recorders_;
};

/// Options of `GradualPruning`. It prunes at every `interval`-th step after `begin_step`, and
/// reaches `final_sparsity` at `end_step`.
struct GradualPruningOptions {
  double final_sparsity = 0.9;
  std::int64_t begin_step = 0;
  std::int64_t end_step = 1000;
  std::int64_t interval = 100;
  /// How the final entries are shared out among the trained weights.
  Distribution distribution = Distribution::Uniform;
};

/// Drops the smallest entries, so that each weight's sparsity rises from what it is now:
/// s = final + (initial - final) (1 - progress)^3. It refuses 2:4, which always stores half.
class GradualPruning : public Schedule {
 public:
  GradualPruning(const nn::Module& model, optim::Optimizer& optimizer,
                 const GradualPruningOptions& options = {})
      : GradualPruning(TrainedParameters::of(model, optimizer), options) {}
  GradualPruning(const TrainedParameters& trained, const GradualPruningOptions& options);

 protected:
  bool is_due(std::int64_t steps) const override;
  void prepare_update() override;
  bool update(std::size_t index) override;

 private:
  GradualPruningOptions options_;
  std::vector<double> final_densities_;
};

}  // namespace sievegrad::sparsity
#pragma GCC visibility pop
