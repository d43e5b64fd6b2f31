#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/sparsity/schedules.h>

#include <numbers>

#include "among.h"

namespace sievegrad::sparsity {
namespace {

using detail::check_at_least;
using detail::check_fraction;
using detail::is_among;
using Int = std::int64_t;
using Groups = std::deque<optim::ParamGroup>;

void check_regrowth(std::string_view name, double drop_fraction, std::optional<Int> end_step) {
  const detail::ErrorScope scope(name);
  check_fraction("drop_fraction", drop_fraction);
  check_at_least("end_step", end_step.value_or(0), 0);
}

/// The scalars that are dropped or grown together.
Int block_area(const Tensor& weight) {
  const Shape block = weight.blocksize().value_or(Shape{1, 1});
  return block[0] * block[1];
}

/// How many entries, or blocks, of `weight` to replace after `steps`.
Int replaced_count(const Tensor& weight, Int steps, double fraction, std::optional<Int> end_step) {
  if (end_step && steps >= *end_step) return 0;
  if (end_step) fraction *= (1 + std::cos(std::numbers::pi * steps / *end_step)) / 2;
  return std::min(static_cast<Int>(fraction * weight.nnz()), weight.numel() - weight.nnz()) /
         block_area(weight);
}

bool is_held(const Groups& groups, const Tensor& x) {
  return std::ranges::any_of(groups, [&](const auto& group) { return is_among(group.params, x); });
}

/// A rate of 0 freezes a group while others train. If every rate is 0, a learning-rate schedule is
/// passing through zero, and no group counts as frozen.
bool is_moved(const Groups& groups, const Tensor& x) {
  const bool all_rest =
      std::ranges::all_of(groups, [](const auto& group) { return group.lr == 0; });
  return std::ranges::any_of(groups, [&](const auto& group) {
    return (all_rest || group.lr != 0) && is_among(group.params, x);
  });
}

/// A function that tells whether `x` has since been written to, or given other data.
std::function<bool()> watch_writes(const Tensor& x) {
  const detail::Array& values = detail::raw_values(x);
  const std::weak_ptr<detail::Storage> memory = values.impl()->storage;
  const std::uint64_t version = values.storage().version;
  return [x, memory, version] {
    const std::shared_ptr<detail::Storage> held = memory.lock();
    return !held || held != detail::raw_values(x).impl()->storage || held->version != version;
  };
}

void check_prunable(const Tensor& weight) {
  if (weight.layout() != sparse_semi_structured) return;
  detail::fail<LayoutError>("{} always stores half its entries. Use sparse_csr, SET or RigL.",
                            weight.layout());
}

}  // namespace

TrainedParameters TrainedParameters::of(const nn::Module& model, optim::Optimizer& optimizer) {
  return {model.named_parameters(), &optimizer.param_groups(),
          [&optimizer] { optimizer.follow_patterns(); }};
}

Schedule::Schedule(const TrainedParameters& trained, std::int64_t interval)
    : groups_(trained.groups), follow_patterns_(trained.follow_patterns), interval_(interval) {
  const detail::ErrorScope scope("sparsity schedule");
  check_at_least("interval", interval, 1);
  for (const auto& [name, parameter] : trained.parameters) {
    if (!parameter.is_sparse()) continue;
    names_.push_back(name);
    weights_.push_back(parameter);
  }
  if (weights_.empty()) {
    detail::fail<ValueError>(
        "the model has no sparse parameter. Call sparsify, with sparsity 0 to start full.");
  }
  if (groups_ == nullptr ||
      std::ranges::none_of(weights_, [&](const Tensor& x) { return is_held(*groups_, x); })) {
    detail::fail<ValueError>(
        "the optimizer holds none of the model's sparse parameters, so no pattern would change. "
        "Pass the optimizer that trains them.");
  }
  for (const Tensor& weight : weights_) state_.initial_counts.push_back(weight.nnz());
}

void Schedule::check_state(const ScheduleState& state) const {
  if (state.steps < 0 || state.initial_counts.size() != weights_.size()) {
    detail::fail<ValueError>(
        "sparsity schedule: {} steps on {} weights do not fit a model with {}.", state.steps,
        state.initial_counts.size(), weights_.size());
  }
  for (std::size_t index = 0; index < weights_.size(); ++index) {
    const Int count = state.initial_counts[index];
    if (count >= 0 && count <= weights_[index].numel()) continue;
    detail::fail<ValueError>("sparsity schedule: {} stored entries do not fit '{}', which is {}.",
                             count, names_[index], weights_[index].shape());
  }
}

void Schedule::load_state(const ScheduleState& state) {
  check_state(state);
  state_ = state;
  resume();
}

bool Schedule::is_trained(std::size_t index) const {
  const Tensor& weight = weights_[index];
  return weight.requires_grad() && is_moved(*groups_, weight);
}

bool Schedule::is_due(std::int64_t steps) const { return steps % interval_ == 0; }

bool Schedule::step() {
  bool changed = false;
  if (is_due(++state_.steps)) {
    prepare_update();
    for (std::size_t index = 0; index < weights_.size(); ++index) {
      if (is_trained(index)) changed |= update(index);
    }
  }
  if (changed && follow_patterns_) follow_patterns_();
  prepare_next_step();
  return changed;
}

SET::SET(const TrainedParameters& trained, const SETOptions& options)
    : Schedule(trained, options.interval), options_(options) {
  check_regrowth("SET", options.drop_fraction, options.end_step);
  SET::resume();
}

// Writes show which parameters were stepped, whatever the optimizer keeps in its state.
void SET::watch_parameters() {
  watched_.clear();
  for (const Tensor& weight : weights()) watched_.emplace_back(weight, watch_writes(weight));
  for (const optim::ParamGroup& group : param_groups()) {
    for (const Tensor& param : group.params) watched_.emplace_back(param, watch_writes(param));
  }
}

void SET::resume() {
  watch_parameters();
  // What is written before the first step may be a checkpoint, so it counts for that step alone.
  renews_watch_ = true;
}

void SET::prepare_update() {
  stepped_.clear();
  for (const auto& [param, is_written] : watched_) {
    if (is_written() && is_moved(param_groups(), param)) stepped_.push_back(param);
  }
}

bool SET::update(std::size_t index) {
  const Tensor& weight = weights()[index];
  const Int count = replaced_count(weight, steps(), options_.drop_fraction, options_.end_step);
  if (count == 0 || (!stepped_.empty() && !is_among(stepped_, weight))) return false;
  const Tensor drop = smallest_entries(weight, count);
  rewire(weight, drop, random_replacements(weight, drop));
  renews_watch_ = true;
  return true;
}

void SET::prepare_next_step() {
  if (std::exchange(renews_watch_, false)) watch_parameters();
}

RigL::RigL(const TrainedParameters& trained, const RigLOptions& options)
    : Schedule(trained, options.interval), options_(options) {
  check_regrowth("RigL", options.drop_fraction, options.end_step);
  check_at_least("RigL: candidates_per_entry", options.candidates_per_entry.value_or(1), 1);
  for (std::size_t index = 0; index < weights().size(); ++index) {
    if (options.candidates_per_entry == 1 && weights()[index].layout() == sparse_semi_structured) {
      detail::fail<ValueError>(
          "RigL: {} is 2:4, where each entry has two candidates. Leave candidates_per_entry out.",
          name(index));
    }
  }
  RigL::prepare_next_step();
}

void RigL::prepare_next_step() {
  recorders_.assign(weights().size(), std::nullopt);
  if (!Schedule::is_due(steps() + 1)) return;
  for (std::size_t index = 0; index < recorders_.size(); ++index) {
    const Tensor& weight = weights()[index];
    if (is_held(param_groups(), weight) &&
        replaced_count(weight, steps() + 1, options_.drop_fraction, options_.end_step) > 0) {
      // A frozen weight may thaw before the next step. If it has never required grad, it lacks the
      // leaf that a recorder attaches to, so it is made to require grad for a moment.
      if (!weight.requires_grad()) weight.requires_grad_().requires_grad_(false);
      recorders_[index].emplace(weight, RecorderOptions{.whole_gradient = true});
    }
  }
}

void RigL::prepare_update() {
  for (std::size_t index = 0; index < recorders_.size(); ++index) {
    const std::optional<GradientRecorder>& recorder = recorders_[index];
    if (!recorder || !is_trained(index) || recorder->empty()) continue;
    const std::string where = fmt::format("RigL: sparse parameter {}", name(index));
    const detail::ErrorScope scope(where);
    recorder->check();
  }
}

bool RigL::update(std::size_t index) {
  const std::optional<GradientRecorder>& recorder = recorders_[index];
  const Tensor& weight = weights()[index];
  if (!recorder || recorder->empty()) return false;
  const Int count = replaced_count(weight, steps(), options_.drop_fraction, options_.end_step);
  const bool is_huge = weight.numel() > (Int{1} << 26) && weight.numel() / 1000 > weight.nnz();
  TopGradientOptions search;
  if (count > 0 && (options_.candidates_per_entry || is_huge)) {
    search.candidates =
        count * std::min(options_.candidates_per_entry.value_or(10), weight.numel() / count);
  }
  const Tensor drop = smallest_entries(weight, count);
  rewire(weight, drop, top_replacements(*recorder, drop, search));
  return true;
}

GradualPruning::GradualPruning(const TrainedParameters& trained,
                               const GradualPruningOptions& options)
    : Schedule(trained, options.interval), options_(options) {
  const detail::ErrorScope scope("GradualPruning");
  check_fraction("final_sparsity", options.final_sparsity);
  check_at_least("begin_step", options.begin_step, 0);
  check_at_least("end_step", options.end_step, options.begin_step + 1.0);
  for (std::size_t index = 0; index < weights().size(); ++index) {
    if (is_trained(index)) check_prunable(weights()[index]);
  }
}

bool GradualPruning::is_due(std::int64_t steps) const {
  return steps == options_.end_step || (steps > options_.begin_step && steps < options_.end_step &&
                                        Schedule::is_due(steps - options_.begin_step));
}

void GradualPruning::prepare_update() {
  const detail::ErrorScope scope("GradualPruning");
  Tensors trained;
  for (std::size_t index = 0; index < weights().size(); ++index) {
    if (is_trained(index)) check_prunable(trained.emplace_back(weights()[index]));
  }
  if (trained.empty()) return;
  const std::vector<double> densities =
      layer_densities(trained, options_.final_sparsity, options_.distribution);
  final_densities_.clear();
  for (std::size_t index = 0, next = 0; index < weights().size(); ++index) {
    final_densities_.push_back(is_trained(index) ? densities[next++] : 1);
  }
}

bool GradualPruning::update(std::size_t index) {
  const Tensor& weight = weights()[index];
  const double remaining = static_cast<double>(options_.end_step - steps()) /
                           static_cast<double>(options_.end_step - options_.begin_step);
  const double final_count = final_densities_[index] * weight.numel();
  const double target =
      final_count + (state().initial_counts[index] - final_count) * std::pow(remaining, 3);
  const Int area = block_area(weight);
  const Int excess = weight.nnz() / area - std::llround(target / static_cast<double>(area));
  if (excess > 0) rewire(weight, smallest_entries(weight, excess), {});
  return excess > 0;
}

}  // namespace sievegrad::sparsity
