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

Settings settings_of_parts(const std::vector<std::shared_ptr<LRScheduler>>& parts) {
  Settings all;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    for (const auto& [name, value] : parts[index]->settings()) {
      all.emplace(fmt::format("{}.{}", index, name), value);
    }
  }
  return all;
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

double LRScheduler::rate_of(std::size_t /*group*/, std::optional<double> present, double initial,
                            std::int64_t steps) const {
  return present ? next_rate(*present, initial, steps) : rate(initial, steps);
}

void LRScheduler::apply() {
  if (const std::optional<double> momentum = momentum_at(steps_))
    optimizer_.set_momentum(*momentum);
  std::size_t index = 0;
  for (ParamGroup& group : optimizer_.param_groups()) {
    const double initial = group.initial_lr.value_or(group.lr);
    const bool is_behind =
        has_skipped_ && index < given_rates_.size() && group.lr == given_rates_[index];
    group.initial_lr = initial;
    group.lr = rate_of(index, is_behind ? std::nullopt : std::optional(group.lr), initial, steps_);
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
  if (std::ranges::any_of(parts, [](const auto& part) { return !part->memory().empty(); })) {
    detail::fail<ValueError>("cannot give ReduceLROnPlateau its metric. Step that one by itself.");
  }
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

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : BuiltInScheduler(optimizer, "ExponentialLR", {{"gamma", gamma}}) {}

ConstantLR::ConstantLR(Optimizer& optimizer, double factor, std::int64_t total_iters)
    : BuiltInScheduler(optimizer, "ConstantLR",
                       {{"factor", factor}, {"total_iters", total_iters}}) {}

PolynomialLR::PolynomialLR(Optimizer& optimizer, std::int64_t total_iters, double power)
    : BuiltInScheduler(optimizer, "PolynomialLR",
                       {{"total_iters", total_iters}, {"power", power}}) {}

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(Optimizer& optimizer, std::int64_t t_0,
                                                         std::int64_t t_mult, double eta_min)
    : BuiltInScheduler(optimizer, "CosineAnnealingWarmRestarts",
                       {{"T_0", t_0}, {"T_mult", t_mult}, {"eta_min", eta_min}}) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, std::int64_t total_steps,
                       const OneCycleOptions& options)
    : OneCycleLR(optimizer, std::vector(optimizer.param_groups().size(), max_lr), total_steps,
                 options) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, std::vector<double> max_lr, std::int64_t total_steps,
                       const OneCycleOptions& options)
    : BuiltInGroupScheduler(optimizer),
      max_lr_(std::move(max_lr)),
      options_(options),
      settings_{{"total_steps", total_steps},
                {"pct_start", options.pct_start},
                {"linear_annealing", options.anneal_strategy == Annealing::Linear},
                {"three_phase", options.three_phase},
                {"cycle_momentum", options.cycle_momentum},
                {"max_lr", max_lr_},
                {"base_momentum", options.base_momentum},
                {"max_momentum", options.max_momentum},
                {"div_factor", options.div_factor},
                {"final_div_factor", options.final_div_factor}} {
  const detail::ErrorScope scope("OneCycleLR");
  apply();
  for (std::size_t group = 0; group < max_lr_.size(); ++group)
    optimizer.param_groups()[group].initial_lr = max_lr_[group] / options.div_factor;
}

double OneCycleLR::rate_of(std::size_t group, std::optional<double> /*present*/, double /*initial*/,
                           std::int64_t steps) const {
  if (const std::size_t groups = optimizer().param_groups().size(); max_lr_.size() != groups) {
    const detail::ErrorScope scope("OneCycleLR");
    detail::fail<ValueError>("has {} values of max_lr for {} groups.", max_lr_.size(), groups);
  }
  const double first = max_lr_[group] / options_.div_factor;
  return detail::one_cycle(settings_, first, max_lr_[group], first / options_.final_div_factor,
                           steps);
}

std::optional<double> OneCycleLR::momentum_at(std::int64_t steps) const {
  if (!options_.cycle_momentum) return std::nullopt;
  return detail::one_cycle(settings_, options_.max_momentum, options_.base_momentum,
                           options_.max_momentum, steps);
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options)
    : BuiltInGroupScheduler(optimizer), min_lr_(options.min_lr) {
  const double worst = options.mode == PlateauMode::Min ? HUGE_VAL : -HUGE_VAL;
  settings_ = {{"mode_worse", worst},
               {"factor", options.factor},
               {"patience", options.patience},
               {"threshold", options.threshold},
               {"relative_threshold", options.threshold_mode == ThresholdMode::Rel},
               {"cooldown", options.cooldown},
               {"min_lrs", lowest_rates()},
               {"eps", options.eps}};
  memory_ = {{"best", worst}, {"num_bad_epochs", 0}, {"cooldown_counter", 0}};
  // A step that is thrown away checks the settings.
  detail::Plateau trial;
  detail::plateau_rates(settings_, trial, 0, get_last_lr(), lowest_rates());
}

std::vector<double> ReduceLROnPlateau::lowest_rates() const {
  return min_lr_.size() == 1 ? std::vector(optimizer().param_groups().size(), min_lr_[0]) : min_lr_;
}

void ReduceLROnPlateau::step(double metric) {
  detail::Plateau plateau{memory_.at("best"), std::llround(memory_.at("num_bad_epochs")),
                          std::llround(memory_.at("cooldown_counter"))};
  const std::vector<double> rates =
      detail::plateau_rates(settings_, plateau, metric, get_last_lr(), lowest_rates());
  for (std::size_t i = 0; i < rates.size(); ++i) optimizer().param_groups()[i].lr = rates[i];
  memory_ = {{"best", plateau.best},
             {"num_bad_epochs", plateau.bad_epochs},
             {"cooldown_counter", plateau.cooldown_left}};
  set_last_epoch(last_epoch() + 1);
}

double ReduceLROnPlateau::rate_of(std::size_t /*group*/, std::optional<double> /*present*/,
                                  double /*initial*/, std::int64_t /*steps*/) const {
  detail::fail<ValueError>("ReduceLROnPlateau: its rates follow a metric. Call step(metric).");
}

LambdaLR::LambdaLR(Optimizer& optimizer, Factor lr_lambda)
    : BuiltInGroupScheduler(optimizer), factors_(std::move(lr_lambda)) {
  apply();
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<Factor> lr_lambdas)
    : BuiltInGroupScheduler(optimizer), factors_(std::move(lr_lambdas)) {
  apply();
}

double LambdaLR::rate_of(std::size_t group, std::optional<double> /*present*/, double initial,
                         std::int64_t steps) const {
  const auto* each = std::get_if<std::vector<Factor>>(&factors_);
  const std::size_t groups = optimizer().param_groups().size();
  if (each != nullptr && each->size() != groups) {
    detail::fail<ValueError>("LambdaLR: has {} functions for {} groups.", each->size(), groups);
  }
  const Factor& factor = each != nullptr ? (*each)[group] : std::get<Factor>(factors_);
  if (!factor) detail::fail<ValueError>("LambdaLR: the function of group {} is empty.", group);
  return initial * factor(steps);
}

// The key that Python saves, with no numbers, tells this schedule's checkpoint from another's.
Settings LambdaLR::settings() const { return {{"lr_lambdas", std::vector<double>()}}; }

SequentialLR::SequentialLR(Optimizer& optimizer,
                           std::vector<std::shared_ptr<LRScheduler>> schedulers,
                           std::vector<std::int64_t> milestones)
    : BuiltInGroupScheduler(optimizer),
      schedulers_(std::move(schedulers)),
      milestones_(std::move(milestones)) {
  const detail::ErrorScope scope("SequentialLR");
  check_parts(schedulers_);
  if (schedulers_.size() != milestones_.size() + 1 || !std::ranges::is_sorted(milestones_)) {
    detail::fail<ValueError>("takes schedules, and an ascending milestone between each two.");
  }
  apply();
}

double SequentialLR::rate_of(std::size_t group, std::optional<double> present, double initial,
                             std::int64_t steps) const {
  const auto turn = std::ranges::upper_bound(milestones_, steps) - milestones_.begin();
  const std::int64_t own_steps = steps - (turn == 0 ? 0 : milestones_[turn - 1]);
  return schedulers_[turn]->rate_of(group, own_steps == 0 ? std::nullopt : present, initial,
                                    own_steps);
}

std::optional<double> SequentialLR::momentum_at(std::int64_t steps) const {
  // What an earlier schedule has set stays, if the later ones set nothing.
  for (auto turn = std::ranges::upper_bound(milestones_, steps) - milestones_.begin(); turn >= 0;
       --turn) {
    const std::int64_t start = turn == 0 ? 0 : milestones_[turn - 1];
    if (steps < start) continue;
    if (const auto momentum = schedulers_[turn]->momentum_at(steps - start)) return momentum;
    steps = start - 1;
  }
  return std::nullopt;
}

Settings SequentialLR::settings() const {
  Settings all = settings_of_parts(schedulers_);
  all.emplace("milestones", milestones_setting(milestones_));
  return all;
}

ChainedScheduler::ChainedScheduler(Optimizer& optimizer,
                                   std::vector<std::shared_ptr<LRScheduler>> schedulers)
    : BuiltInGroupScheduler(optimizer), schedulers_(std::move(schedulers)) {
  const detail::ErrorScope scope("ChainedScheduler");
  check_parts(schedulers_);
}

double ChainedScheduler::rate_of(std::size_t group, std::optional<double> present, double initial,
                                 std::int64_t steps) const {
  double chained = present.value_or(initial);
  for (const auto& schedule : schedulers_) {
    chained = present ? schedule->rate_of(group, chained, initial, steps)
                      : schedule->rate_of(group, {}, chained, steps);
  }
  return chained;
}

std::optional<double> ChainedScheduler::momentum_at(std::int64_t steps) const {
  std::optional<double> last;
  for (const auto& schedule : schedulers_) {
    if (const auto momentum = schedule->momentum_at(steps)) last = momentum;
  }
  return last;
}

Settings ChainedScheduler::settings() const { return settings_of_parts(schedulers_); }

}  // namespace sievegrad::optim::lr_scheduler
