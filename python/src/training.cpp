// Optimizers and learning-rate schedules keep their state in Python, as PyTorch's do, and compute
// here. A pass over batches crosses as a closure.

#include <sievegrad/optim/detail/lbfgs_step.h>
#include <sievegrad/optim/detail/loaded_state.h>
#include <sievegrad/optim/detail/rate_formulas.h>
#include <sievegrad/optim/detail/steps.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using detail::growth_step_key;

double number_in(py::handle value, std::string_view name) {
  py::detail::make_caster<double> number;
  if (number.load(value, true)) return number;
  throw py::type_error(
      fmt::format("{} is {}, but must be a number.", name, std::string(py::repr(value))));
}

bool holds_list(std::string_view name) { return name == "betas" || name == "milestones"; }

/// Appends the value of the setting `name`. A flag that is None counts as off.
void append_numbers(std::string_view name, py::handle value, std::vector<double>& numbers) {
  if (holds_list(name)) {
    for (const py::handle item : value) numbers.push_back(number_in(item, name));
    return;
  }
  const bool is_off = value.is_none() && (name == "nesterov" || name == "centered" ||
                                          name == "amsgrad" || name == "decoupled_weight_decay");
  numbers.push_back(is_off ? 0 : number_in(value, name));
}

/// Those of `given` that are listed in `names`.
optim::Settings settings_in(const py::dict& given, const py::tuple& names) {
  optim::Settings settings;
  for (const py::handle key : names) {
    const std::string name = py::str(key);
    std::vector<double> numbers;
    append_numbers(name, py::object(given[key]), numbers);
    settings[name] = holds_list(name) ? optim::Settings::mapped_type(numbers) : numbers[0];
  }
  return settings;
}

using SharedRule = std::shared_ptr<const detail::UpdateRule>;

/// A group's checked `options`, in the two parts that a step takes.
std::pair<optim::ParamGroup, SharedRule> group_and_rule(const std::string& name,
                                                        const py::tuple& options,
                                                        const py::dict& given) {
  optim::ParamGroup group;
  std::vector<double> numbers;
  numbers.reserve(options.size());
  for (const py::handle key : options) {
    const std::string_view option = PyUnicode_AsUTF8(key.ptr());
    const py::object value = given[key];
    if (option == "lr" || option == "weight_decay") {
      (option == "lr" ? group.lr : group.weight_decay) = number_in(value, option);
    } else {
      append_numbers(option, value, numbers);
    }
  }
  detail::check_group(group);
  // Making a rule costs about as much as stepping a small parameter, so recent rules are kept under
  // their numbers, which users may change between any two steps. The GIL guards the list.
  static std::vector<std::tuple<std::string, std::vector<double>, SharedRule>> recent;
  for (const auto& [known_name, known_numbers, rule] : recent) {
    if (known_name == name && known_numbers == numbers) return {std::move(group), rule};
  }
  optim::Settings settings = settings_in(given, options);
  settings.erase("lr");
  settings.erase("weight_decay");
  const auto rule = std::make_shared<detail::UpdateRule>(detail::update_rule(name, settings));
  if (recent.size() == 32) recent.clear();
  recent.emplace_back(name, numbers, rule);
  return {std::move(group), rule};
}

/// Whether `rule` steps by the state of this name. Users may keep more in the same dict.
bool is_read_by(const detail::UpdateRule& rule, const std::string& name) {
  const auto optional = rule.optional_state.find(name);
  if (optional != rule.optional_state.end()) return optional->second;
  return name == growth_step_key || name == "master" || std::ranges::count(rule.state, name) > 0;
}

/// The step count, and the tensors that have the parameter's shape. Those that the `reader` steps
/// by must have it.
optim::State read_state(const py::dict& entries, X param,
                        const detail::UpdateRule* reader = nullptr) {
  optim::State state;
  for (const auto& [key, value] : entries) {
    const std::string name = py::str(key);
    Tensor tensor;
    if (name == "step") {
      state.step = py::int_(py::reinterpret_borrow<py::object>(value)).cast<Int>();
    } else if (load(value, tensor) && tensor.shape() == param.shape()) {
      (name == growth_step_key ? state.growth_step : state.tensors[name]) = tensor;
    } else if (reader != nullptr && !value.is_none() && is_read_by(*reader, name)) {
      throw ShapeError("the optimizer's state '" + name +
                       "' is not a tensor of its parameter's shape, " + to_string(param.shape()) +
                       ". Clear the state.");
    }
  }
  return state;
}

void write_state(const optim::State& state, const py::dict& entries) {
  const auto write = [&](const char* name, X tensor) {
    Tensor held;
    if (!entries.contains(name) || !load(entries[name], held) || !held.is_same(tensor)) {
      entries[name] = tensor;
    }
  };
  for (const auto& [name, tensor] : state.tensors) write(name.c_str(), tensor);
  if (state.growth_step.defined() && entries.contains("step")) {
    write(growth_step_key, state.growth_step);
  }
}

/// Steps the group's params that have a gradient. `states` maps each to the dict of its state.
void step_by_rule(const std::string& name, const py::tuple& options, const py::dict& settings,
                  const py::object& states) {
  struct Stepping {
    py::dict entries;
    optim::State state;
    Int steps_before = state.step;
  };
  auto [group, rule] = group_and_rule(name, options, settings);
  std::vector<Stepping> stepping;
  bool has_long = false;
  for (const py::handle given : py::object(settings["params"])) {
    Tensor param;
    if (!load(given, param)) throw py::type_error(name + ": a group's params must be tensors.");
    if (!param.grad().defined()) continue;
    const py::dict entries = states[given];
    stepping.push_back({entries, read_state(entries, param, rule.get())});
    has_long = has_long || is_long(param);
    group.params.push_back(std::move(param));
  }
  std::vector<optim::State*> pointers(stepping.size());
  std::ranges::transform(stepping, pointers.begin(), [](Stepping& each) { return &each.state; });
  // If a parameter is refused, those before it have moved, and their state must be kept.
  std::exception_ptr refusal;
  {
    const Unlocked unlocked(has_long);
    try {
      detail::step_group(group, pointers, rule->update, true);
    } catch (const std::exception&) {
      refusal = std::current_exception();
    }
  }
  for (const auto& [entries, state, steps_before] : stepping) {
    if (state.step == steps_before) continue;
    entries["step"] = state.step;
    if (!state.tensors.contains("master") && entries.contains("master")) {
      entries.attr("pop")("master");
    }
    write_state(state, entries);
  }
  if (refusal) std::rethrow_exception(refusal);
}

/// Refuses loaded `entries` that the rule cannot go on from. `where` starts the message.
void check_loaded_entries(const std::string& where, const std::string& name,
                          const py::tuple& options, const py::dict& settings, X param,
                          const py::dict& entries) {
  const detail::ErrorScope scope(where);
  detail::LoadedState loaded;
  for (const auto& [key, value] : entries) {
    const std::string entry = py::str(key);
    if (entry == "step") {
      py::detail::make_caster<double> steps;
      loaded.step = steps.load(value, true) ? static_cast<double>(steps) : NAN;
    } else if (detail::is_state_name(entry)) {
      load(value, loaded.tensors[entry]);
    }
  }
  const SharedRule rule = group_and_rule(name, options, settings).second;
  detail::check_loaded_state(loaded, param, rule->state, rule->optional_state);
}

/// The states of L-BFGS, from a dict for each of its `params`.
struct LBFGSStates {
  LBFGSStates(const Tensors& params, const std::vector<py::dict>& entries) : own(params.size()) {
    for (std::size_t i = 0; i < params.size(); ++i) {
      own[i] = read_state(entries.at(i), params[i]);
      pointers.push_back(&own[i]);
    }
  }

  std::vector<optim::State> own;
  std::vector<optim::State*> pointers;
};

optim::LBFGSOptions lbfgs_options(const py::dict& group, std::size_t group_count) {
  const auto number = [&](const char* name) { return number_in(py::object(group[name]), name); };
  const auto count = [&](const char* name) {
    const double given = number(name);
    if (given != std::floor(given))
      throw ValueError(fmt::format("LBFGS: {} is {}, but must be a whole number.", name, given));
    return static_cast<Int>(std::clamp(given, -0x1p60, 0x1p60));
  };
  const py::object search = group["line_search_fn"];
  if (!search.is_none() && !search.equal(py::str("strong_wolfe")))
    throw ValueError("LBFGS: line_search_fn must be 'strong_wolfe' or None.");
  const optim::LBFGSOptions options{
      number("lr"),
      count("max_iter"),
      group["max_eval"].is_none() ? std::nullopt : std::optional(count("max_eval")),
      number("tolerance_grad"),
      number("tolerance_change"),
      count("history_size"),
      search.is_none() ? optim::LineSearch::None : optim::LineSearch::StrongWolfe,
      number("maximize") != 0};
  detail::check_lbfgs(options, group_count);
  return options;
}

void step_by_lbfgs(const py::dict& group, std::size_t group_count, const Tensors& params,
                   const std::vector<py::dict>& entries, const py::function& evaluate) {
  const optim::LBFGSOptions options = lbfgs_options(group, group_count);
  const LBFGSStates before(params, entries);
  LBFGSStates states(params, entries);
  // If the closure raises, the iterations before that have moved the parameters.
  std::exception_ptr failure;
  {
    const Unlocked unlocked(std::ranges::any_of(params, [](X param) { return is_long(param); }));
    try {
      detail::lbfgs_step(params, states.pointers, options, [&] {
        const Relocked locked;
        return evaluate().cast<double>();
      });
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  }
  for (std::size_t i = 0; i < params.size(); ++i) {
    const optim::State& state = *states.pointers[i];
    for (const auto& [name, tensor] : before.own[i].tensors) {
      if (!state.tensors.contains(name)) entries[i].attr("pop")(name, py::none());
    }
    if (state.step > 0) entries[i]["step"] = state.step;
    write_state(state, entries[i]);
  }
  if (failure) std::rethrow_exception(failure);
}

/// The next rate for each pair of a present and an initial one.
std::vector<double> next_rates(const std::string& name, const py::dict& settings,
                               const std::vector<std::pair<double, double>>& rates, double steps,
                               bool is_first) {
  const detail::RateFormula formula =
      detail::rate_formula(name, settings_in(settings, py::tuple(settings)));
  std::vector<double> next(rates.size());
  std::ranges::transform(rates, next.begin(), [&](const auto& pair) {
    return formula.next_rate(pair.first, pair.second, steps, is_first);
  });
  return next;
}

void bind_optimizers(Binder& b) {
  b.internal("_step_group", step_by_rule);
  b.internal("_check_group_settings",
             [](const std::string& rule, const py::tuple& options, const py::dict& settings) {
               group_and_rule(rule, options, settings);
             });
  b.internal("_check_new_parameters", detail::check_new_parameters);
  b.internal("_check_loaded_groups", detail::check_loaded_groups);
  b.internal("_check_loaded_state", check_loaded_entries);
  b.internal("_carry_state", [](X param, const py::dict& entries) {
    optim::State state = read_state(entries, param);
    optim::carry_state(state, param);
    write_state(state, entries);
  });
  b.internal("_lbfgs_step", step_by_lbfgs);
  b.internal("_check_lbfgs", [](const py::dict& group, std::size_t group_count) {
    lbfgs_options(group, group_count);
  });
  b.internal("_check_lbfgs_states",
             [](const Tensors& params, const std::vector<py::dict>& entries) {
               detail::check_lbfgs_states(LBFGSStates(params, entries).pointers);
             });
  b.internal("_next_rates", next_rates);
  b.internal("_one_cycle", [](const py::dict& settings, double start, double turn, double end,
                              double steps) {
    return detail::one_cycle(settings_in(settings, py::tuple(settings)), start, turn, end, steps);
  });
  b.internal("_plateau_rates",
             [](const py::dict& settings, detail::Plateau plateau, double metric,
                const std::vector<double>& rates, const std::vector<double>& lowest) {
               const std::vector<double> next = detail::plateau_rates(
                   settings_in(settings, py::tuple(settings)), plateau, metric, rates, lowest);
               return std::pair(plateau, next);
             });
}

/// One pass over the tensors, as a function that gives the next batch, and None after the last.
py::cpp_function batches(const Tensors& tensors, Int batch_size, bool shuffle, bool drop_last,
                         const py::object& communicator) {
  const auto loader = std::make_shared<data::DataLoader>(
      tensors,
      data::DataLoaderOptions{batch_size, shuffle, drop_last, communicator_from(communicator)});
  return {[loader, next = loader->begin()]() mutable -> std::optional<Tensors> {
    if (next == loader->end()) return std::nullopt;
    const auto current = next;
    ++next;
    const Unlocked unlocked;
    return *current;
  }};
}

}  // namespace

void bind_training(Binder& b) {
  bind_optimizers(b);
  b.internal("_batches", batches);
}

}  // namespace sievegrad::python
