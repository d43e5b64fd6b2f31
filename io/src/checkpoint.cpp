#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sievegrad/io/checkpoint.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/optim/detail/loaded_state.h>
#include <sievegrad/optim/detail/steps.h>

#include <algorithm>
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
    // Python's LBFGS names its one line search, or has None. C++ saves whether there is one.
    if (name == "line_search_fn" && there.empty())
      there = setting_numbers(value.kind() == Value::Kind::Text);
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
      if (state.growth_step.defined()) entries.emplace_back(growth_step_key, state.growth_step);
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
  check_step_count(steps.as_real());
  return steps.as_int();
}

optim::State state_from(const Value& saved, const Tensor& param, const optim::StateNames& names) {
  LoadedState loaded;
  for (const auto& [key, value] : saved.entries()) {
    if (key.as_text() == "step") {
      loaded.step = value.as_real();
    } else if (key.as_text() != "n_iter" && key.as_text() != "func_evals") {
      // Python's LBFGS keeps those two counts for its user, and no step reads them.
      loaded.tensors[key.as_text()] = value.as_tensor();
    }
  }
  check_loaded_state(loaded, param, names);
  optim::State state{.step = static_cast<std::int64_t>(loaded.step.value_or(0))};
  for (const auto& [name, tensor] : loaded.tensors) {
    (name == growth_step_key ? state.growth_step : state.tensors[name]) =
        tensor.detach().to(param.device()).clone();
  }
  return state;
}

void check_groups_fit(const optim::Optimizer& optimizer, const Value& saved) {
  std::vector<std::vector<std::string>> groups;
  for (const Value& group : saved.at("param_groups").items()) {
    std::vector<std::string>& numbers = groups.emplace_back();
    for (const Value& number : group.at("params").items()) numbers.push_back(number.digits());
  }
  std::vector<std::string> with_state;
  for (const auto& entry : saved.at("state").entries()) with_state.push_back(entry.first.digits());
  std::vector<std::size_t> sizes;
  for (const auto& group : optimizer.param_groups()) sizes.push_back(group.params.size());
  check_loaded_groups(groups, with_state, sizes);
}

/// Checks and copies now, and returns what puts the copies in place. `momentum` is what a schedule
/// will have given the optimizer by then.
std::function<void()> prepare_optimizer(optim::Optimizer& optimizer, const Value& saved,
                                        std::optional<double> momentum) {
  check_groups_fit(optimizer, saved);
  std::deque<optim::ParamGroup> groups = optimizer.param_groups();
  const Value& saved_states = saved.at("state");
  optim::Settings own = optimizer.settings();
  std::set<std::string> restored{"params", "lr", "weight_decay", "initial_lr"};
  if (momentum && !own.empty()) own = with_momentum(own, *momentum);
  // In Python, OneCycleLR keeps its bounds in the groups.
  restored.insert({"max_lr", "min_lr", "base_momentum", "max_momentum"});
  const optim::StateNames names = optimizer.state_names();
  std::vector<std::pair<Tensor, optim::State>> states;
  for (std::size_t at = 0; at < groups.size(); ++at) {
    optim::ParamGroup& group = groups[at];
    const Value& settings = saved.at("param_groups").items()[at];
    check_settings("optimizer", settings, own, restored);
    group.lr = settings.at("lr").as_real();
    group.weight_decay =
        settings.contains("weight_decay") ? settings.at("weight_decay").as_real() : 0;
    check_group(group);
    if (settings.contains("initial_lr")) {
      check_at_least("initial_lr", group.initial_lr.emplace(settings.at("initial_lr").as_real()),
                     0);
    }
    for (std::size_t i = 0; i < group.params.size(); ++i) {
      const Value& number = settings.at("params").items()[i];
      const Tensor& param = group.params[i];
      states.emplace_back(param, saved_states.contains(number)
                                     ? state_from(saved_states.at(number), param, names)
                                     : optim::State());
    }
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
    for (const auto& [name, number] : training.lr_scheduler->memory())
      entries.emplace_back(name, number);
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
  std::optional<double> momentum;
  if (optim::lr_scheduler::LRScheduler* rates = training.lr_scheduler; rates != nullptr) {
    const Value& entries = saved.at("lr_scheduler");
    auto memory = rates->memory();
    std::set<std::string> restored{"last_epoch", "base_lrs", "default_min_lr"};
    for (const auto& entry : memory) restored.insert(entry.first);
    check_settings("schedule", entries, rates->settings(), restored);
    for (auto& [name, number] : memory) number = entries.at(name).as_real();
    const std::int64_t steps = count_of_steps(entries.at("last_epoch"));
    momentum = rates->momentum_at(steps);
    // The optimizer's saved rates, which come next, replace those of the jump.
    changes.emplace_back([&training, rates, steps, memory] {
      rates->set_memory(memory);
      if (training.optimizer != nullptr && memory.empty()) return rates->step(steps);
      rates->set_last_epoch(steps);
    });
  }
  if (training.optimizer != nullptr) {
    changes.push_back(prepare_optimizer(*training.optimizer, saved.at("optimizer"), momentum));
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
