#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/checkpoint.h>
#include <sievegrad/kernels/generator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace sievegrad::io {
namespace {

using namespace detail;

void append_settings(Dict& entries, const optim::Settings& settings) {
  const auto value_of = []<class Kind>(const Kind& setting) {
    if constexpr (std::is_arithmetic_v<Kind>) {
      return Value(setting);
    } else {
      return Value::tuple(List(setting.begin(), setting.end()));
    }
  };
  for (const auto& [name, setting] : settings)
    entries.emplace_back(name, std::visit(value_of, setting));
}

/// A setting's numbers, with 0 and 1 for bools. Text, which is a label, and None have none.
std::vector<double> setting_numbers(const Value& value) {
  using Kind = Value::Kind;
  if (value.kind() == Kind::Bool) return {value.as_bool() ? 1.0 : 0.0};
  if (value.kind() == Kind::Integer || value.kind() == Kind::Real) return {value.as_real()};
  std::vector<double> numbers;
  if (value.kind() != Kind::List && value.kind() != Kind::Tuple) return numbers;
  for (const Value& item : value.items()) {
    std::ranges::copy(setting_numbers(item), std::back_inserter(numbers));
  }
  return numbers;
}

/// Refuses a saved setting that differs from `own`, or that is in force there and unknown here.
/// Names that start with an underscore are Python's bookkeeping, and those in `restored` are state.
void check_settings(std::string_view owner, const Value& saved, const optim::Settings& own,
                    const std::set<std::string>& restored) {
  if (own.empty()) return;
  Dict entries;
  append_settings(entries, own);
  const Value expected(std::move(entries));
  for (const auto& [key, value] : saved.entries()) {
    const std::string& name = key.as_text();
    if (name.starts_with('_') || restored.contains(name)) continue;
    std::vector<double> there = setting_numbers(value);
    if (!own.contains(name)) {
      if (std::ranges::all_of(there, [](double number) { return number == 0; })) continue;
      fail<ValueError>(
          "the checkpoint's {} has the setting '{}', which this one lacks. Build it as the saved "
          "one was.",
          owner, name);
    }
    if (name == "milestones") std::ranges::sort(there);
    if (const std::vector<double> here = setting_numbers(expected.at(key)); there != here) {
      fail<ValueError>(
          "the {}'s '{}' is {} in the checkpoint, but {} here. Build it as the saved one was.",
          owner, name, fmt::to_string(fmt::join(there, ", ")),
          fmt::to_string(fmt::join(here, ", ")));
    }
  }
}

/// Laid out as the `state_dict` of an optimizer in Python.
Value optimizer_value(optim::Optimizer& optimizer) {
  Dict states;
  List groups;
  for (const optim::ParamGroup& group : optimizer.param_groups()) {
    List numbers;
    for (const Tensor& param : group.params) {
      const optim::State& state = optimizer.state(param);
      Dict entries(state.tensors.begin(), state.tensors.end());
      entries.emplace_back("step", state.step);
      if (state.born.defined()) entries.emplace_back("born", state.born);
      numbers.emplace_back(states.size());
      states.emplace_back(numbers.back(), entries);
    }
    Dict settings{{"lr", group.lr}, {"weight_decay", group.weight_decay}, {"params", numbers}};
    if (const std::optional<double> rate = group.initial_lr)
      settings.emplace_back("initial_lr", *rate);
    append_settings(settings, optimizer.settings());
    groups.emplace_back(settings);
  }
  return Dict{{"state", states}, {"param_groups", groups}};
}

std::int64_t count_of_steps(const Value& steps) {
  if (steps.as_int() < 0 || steps.as_int() > INT64_MAX / 2) {
    fail<ValueError>("the checkpoint counts {} steps.", steps.as_int());
  }
  return steps.as_int();
}

double group_setting(const Value& group, const char* name) {
  const double value = group.at(name).as_real();
  if (!(value >= 0) || std::isinf(value))
    fail<ValueError>("the checkpoint's {} is {}.", name, value);
  return value;
}

/// Refuses the state of another rule, whose count of steps would not suit fresh moments.
void check_state_names(const optim::State& state, const std::vector<std::string>& names) {
  constexpr std::array built_in{"exp_avg",         "exp_avg_sq", "grad_avg",
                                "momentum_buffer", "square_avg", "sum"};
  for (const char* name : built_in) {
    if (state.tensors.contains(name) && std::ranges::count(names, name) == 0) {
      fail<ValueError>(
          "the checkpoint's optimizer keeps '{}', and this one does not. Build it as the saved one "
          "was.",
          name);
    }
  }
  for (const std::string& name : names) {
    if (state.step > 0 && !state.tensors.contains(name)) {
      fail<ValueError>(
          "this optimizer keeps '{}', and the checkpoint's does not. Build it as the saved one "
          "was.",
          name);
    }
  }
}

optim::State state_from(const Value& saved, const Tensor& param) {
  optim::State state;
  for (const auto& [key, value] : saved.entries()) {
    if (key.as_text() == "step") {
      state.step = count_of_steps(value);
      continue;
    }
    const Tensor& tensor = value.as_tensor();
    if (tensor.shape() != param.shape()) {
      fail<ShapeError>("the optimizer's '{}' is {} in the checkpoint, but its parameter is {}.",
                       key.as_text(), tensor.shape(), param.shape());
    }
    if (tensor.is_masked())
      fail<LayoutError>("the optimizer's '{}' is masked in the checkpoint.", key.as_text());
    (key.as_text() == "born" ? state.born : state.tensors[key.as_text()]) =
        tensor.detach().to(param.device()).clone();
  }
  return state;
}

/// Checks and copies now, and returns what puts the copies in place.
std::function<void()> prepare_optimizer(optim::Optimizer& optimizer, const Value& saved) {
  std::deque<optim::ParamGroup> groups = optimizer.param_groups();
  const List& saved_groups = saved.at("param_groups").items();
  if (saved_groups.size() != groups.size()) {
    fail<ValueError>("the optimizer has {} groups in the checkpoint, but {} here.",
                     saved_groups.size(), groups.size());
  }
  std::vector<std::pair<Tensor, optim::State>> states;
  std::set<std::string> numbers_seen;
  const optim::StateNames names = optimizer.state_names();
  for (std::size_t at = 0; at < groups.size(); ++at) {
    optim::ParamGroup& group = groups[at];
    const Value& settings = saved_groups[at];
    const List& numbers = settings.at("params").items();
    if (numbers.size() != group.params.size()) {
      fail<ValueError>("the optimizer's group {} has {} parameters in the checkpoint, but {} here.",
                       at, numbers.size(), group.params.size());
    }
    check_settings("optimizer", settings, optimizer.settings(),
                   {"params", "lr", "weight_decay", "initial_lr"});
    group.lr = group_setting(settings, "lr");
    group.weight_decay =
        settings.contains("weight_decay") ? group_setting(settings, "weight_decay") : 0;
    if (settings.contains("initial_lr")) group.initial_lr = group_setting(settings, "initial_lr");
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (!numbers_seen.insert(numbers[i].digits()).second) {
        fail<ValueError>("the checkpoint's optimizer lists parameter {} twice.",
                         numbers[i].digits());
      }
      const bool has_state = saved.at("state").contains(numbers[i]);
      states.emplace_back(group.params[i],
                          has_state ? state_from(saved.at("state").at(numbers[i]), group.params[i])
                                    : optim::State());
      if (names) check_state_names(states.back().second, *names);
    }
  }
  for (const auto& entry : saved.at("state").entries()) {
    if (numbers_seen.contains(entry.first.digits())) continue;
    fail<ValueError>("the checkpoint has state for parameter {}, which is in no group.",
                     entry.first.digits());
  }
  return [&optimizer, groups, states] {
    std::ranges::copy(groups, optimizer.param_groups().begin());
    for (const auto& [param, state] : states) optimizer.state(param) = state;
  };
}

sparsity::ScheduleState rewiring_state_from(const Value& saved,
                                            const sparsity::Schedule& schedule) {
  sparsity::ScheduleState state{count_of_steps(saved.at("steps"))};
  for (const Value& count : saved.at("initial_counts").items()) {
    state.initial_counts.push_back(count.as_int());
  }
  if (state.initial_counts.size() != schedule.weights().size()) {
    fail<ValueError>("{} weights are rewired in the checkpoint, but {} here.",
                     state.initial_counts.size(), schedule.weights().size());
  }
  schedule.check_state(state);
  return state;
}

}  // namespace

Dict checkpoint(const Training& training) {
  const ErrorScope scope("checkpoint");
  Dict saved;
  if (training.model != nullptr) saved.emplace_back("model", training.model->state_dict());
  if (training.optimizer != nullptr) {
    saved.emplace_back("optimizer", optimizer_value(*training.optimizer));
  }
  if (training.lr_scheduler != nullptr) {
    Dict entries{{"last_epoch", training.lr_scheduler->last_epoch()}};
    append_settings(entries, training.lr_scheduler->settings());
    saved.emplace_back("lr_scheduler", entries);
  }
  if (training.rewiring != nullptr) {
    const auto& [steps, counts] = training.rewiring->state();
    saved.emplace_back(
        "rewiring", Dict{{"steps", steps}, {"initial_counts", List(counts.begin(), counts.end())}});
  }
  const RngState rng = get_rng_state();
  saved.emplace_back("rng", Value::tuple({rng.seed, rng.draws}));
  return saved;
}

void restore(const Training& training, const Value& saved) {
  const ErrorScope scope("restore");
  std::vector<std::function<void()>> changes;
  // A model of other shapes is the likeliest cause of a misfit, and its error names the parameter.
  if (training.model != nullptr) training.model->check_state_dict(saved.at("model").tensors());
  if (optim::lr_scheduler::LRScheduler* rates = training.lr_scheduler; rates != nullptr) {
    const Value& entries = saved.at("lr_scheduler");
    check_settings("schedule", entries, rates->settings(), {"last_epoch", "base_lrs"});
    const std::int64_t steps = count_of_steps(entries.at("last_epoch"));
    // The optimizer's saved rates, which come next, replace those of the jump.
    changes.emplace_back([&training, rates, steps] {
      if (training.optimizer != nullptr) return rates->step(steps);
      rates->set_last_epoch(steps);
    });
  }
  if (training.optimizer != nullptr) {
    changes.push_back(prepare_optimizer(*training.optimizer, saved.at("optimizer")));
  }
  if (training.rewiring != nullptr) {
    const auto state = rewiring_state_from(saved.at("rewiring"), *training.rewiring);
    changes.emplace_back([&, state] { training.rewiring->load_state(state); });
  }
  const List& rng = saved.at("rng").items();
  if (rng.size() != 2) fail<ValueError>("the random state has {} numbers, not 2.", rng.size());
  const RngState generator{rng[0].as_unsigned(), rng[1].as_unsigned()};
  if (training.model != nullptr) training.model->load_state_dict(saved.at("model").tensors());
  for (const auto& change : changes) change();
  // Without the model, the patterns that the state lies on may be yet to come.
  if (training.model != nullptr && training.optimizer != nullptr)
    training.optimizer->follow_patterns();
  set_rng_state(generator);
}

}  // namespace sievegrad::io
