// Optimizers and learning-rate schedules keep their state in Python, as PyTorch's do, and compute
// here. Objects with state of their own cross as closures.

#include <sievegrad/nn/detail/loading.h>
#include <sievegrad/optim/detail/lbfgs_step.h>
#include <sievegrad/optim/detail/loaded_state.h>
#include <sievegrad/optim/detail/rate_formulas.h>
#include <sievegrad/optim/detail/steps.h>
#include <sievegrad/sparsity/detail/chosen_weights.h>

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

/// Each of an optimizer's groups: its parameters, and whether its rate is other than 0.
using GivenGroups = std::vector<std::pair<Tensors, bool>>;

/// A C++ schedule, as its `step`, `state` and `load_state`. Python passes its optimizer's groups
/// here and at each step, and carries that optimizer's state over.
template <class Rule, class Options, class... Fields>
std::array<py::cpp_function, 3> schedule(const nn::NamedTensors& parameters,
                                         const GivenGroups& given, Fields... fields) {
  const auto groups = std::make_shared<std::deque<optim::ParamGroup>>();
  const auto take_groups = [groups](const GivenGroups& present) {
    groups->clear();
    for (const auto& [params, moves] : present) groups->push_back({params, moves ? 1.0 : 0.0});
  };
  take_groups(given);
  const auto rule = std::make_shared<Rule>(sparsity::TrainedParameters{parameters, groups.get()},
                                           Options{fields...});
  const auto step = [take_groups, rule](const GivenGroups& present) {
    wait_for_other_threads();
    take_groups(present);
    return rule->step();
  };
  const auto state = [rule] { return std::pair(rule->steps(), rule->state().initial_counts); };
  // The rule reads the groups when it resumes, so this function keeps them alive too.
  const auto load_state = [groups, rule](Int steps, const std::vector<Int>& counts) {
    rule->load_state({steps, counts});
  };
  return {step, state, load_state};
}

/// Each module's path, its own parameters by name, and its prunable weights.
using GivenModules = std::vector<
    std::tuple<std::string, std::vector<std::pair<std::string, TensorOrNone>>, Tensors>>;

sparsity::Distribution distribution_named(const std::string& name) {
  return choice<sparsity::Distribution>("the distribution", name, {"uniform", "erk", "global"});
}

/// Returns the positions of the pruned weights among all the modules' parameters, because a Tensor
/// that crossed back would be another Python object than the model's own.
std::vector<Int> sparsify_modules(const GivenModules& given,
                                  const std::vector<std::string>& exclude, double share,
                                  const std::string& distribution, Layout layout,
                                  MaybeShape blocksize) {
  std::vector<detail::ModuleWeights> modules;
  Tensors all;
  for (const auto& [path, parameters, prunable] : given) {
    nn::NamedTensors own;
    for (const auto& [name, x] : parameters) own.emplace_back(name, all.emplace_back(x));
    modules.push_back({path, own, prunable});
  }
  const Tensors weights = detail::chosen_weights(modules, exclude);
  wait_for_other_threads();
  sparsity::sparsify(weights, share, {distribution_named(distribution), layout, blocksize});
  std::vector<Int> positions;
  for (X weight : weights) {
    positions.push_back(std::ranges::find_if(all, [&](X x) { return weight.is_same(x); }) -
                        all.begin());
  }
  return positions;
}

constexpr const char* prune_doc = R"doc(Keeps the entries of largest magnitude, in a sparse tensor.

It is differentiable in the kept values. To prune a model in place, use `sparsify`.

Args:
    x: A strided or sparse tensor.
    sparsity: The share of entries to drop. It keeps round((1 - sparsity) * numel) of them,
        or all that a sparse `x` stores if that is fewer. It must be 0.5 for 2:4.
    layout: The result's layout. By default it is CSR for a matrix, and else COO.
    blocksize: The height and width of a block, for BSR and BSC. These keep the blocks
        with the largest sums of magnitudes.
    transposable: For 2:4, choose a pattern that is 2:4 along its columns too.

Returns:
    A new sparse tensor of the same shape. Ties go to the earlier entry.

Example:
    >>> x = sg.tensor([[1.0, -4.0], [3.0, 2.0]])
    >>> sg.sparsity.prune(x, 0.5).to_dense().tolist()
    [[0.0, -4.0], [3.0, 0.0]])doc";

constexpr const char* layer_densities_doc =
    R"doc(Computes the density that `sparsify` would give each weight, and changes nothing.

Args:
    weights: The tensors among which the stored entries are shared.
    sparsity: The share of all their entries to drop.
    distribution: "uniform" gives each the same density. "erk" (Erdos-Renyi-kernel) makes
        a density proportional to the sum of the weight's sizes over their product, and at
        most 1. "global" keeps the largest magnitudes of all the weights together.

Returns:
    Each weight's share of stored entries, as a list of floats.

Example:
    >>> weights = [sg.ones(10, 10), sg.ones(100, 100)]
    >>> [round(d, 2) for d in sg.sparsity.layer_densities(weights, 0.9, "erk")]
    [0.92, 0.09])doc";

constexpr const char* smallest_entries_doc = R"doc(Finds the stored entries of smallest magnitude.

Args:
    weight: A sparse tensor.
    count: How many entries to find, or in BSR and BSC how many blocks.

Returns:
    Their positions in `weight.values()`, as an int64 vector that `rewire` takes as `drop`.

Raises:
    ValueError: The weight stores fewer than `count`.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> sg.sparsity.smallest_entries(weight, 1).tolist()
    [1])doc";

constexpr const char* random_unstored_doc = R"doc(Chooses unstored entries uniformly at random.

It ignores the groups of 2:4. Use `random_replacements` for that layout.

Args:
    weight: A sparse tensor.
    count: How many entries to choose, or in BSR and BSC how many blocks.

Returns:
    Their coordinates, as an int64 tensor of [ndim, count] that `rewire` takes as `grow`.

Raises:
    ValueError: Fewer than `count` are unstored.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> sg.sparsity.random_unstored(weight, 1).tolist()  # Row 0, column 1.
    [[0], [1]])doc";

constexpr const char* random_replacements_doc =
    R"doc(Chooses a random unstored entry for each dropped one.

In 2:4, each replacement comes from the dropped entry's own group, so the pattern stays
valid. In the other layouts this is `random_unstored`.

Args:
    weight: A sparse tensor.
    drop: The positions in `weight.values()` of the entries that will be dropped.

Returns:
    The coordinates, as an int64 tensor of [ndim, count] that `rewire` takes as `grow`.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> sg.sparsity.random_replacements(weight, sg.tensor([2])).tolist()
    [[0], [1]])doc";

constexpr const char* rewire_doc =
    R"doc(Changes a sparse leaf's pattern in place, by dropping and growing entries.

Every handle to the weight sees the new pattern. Its hooks stay, and its gradient is
cleared. The built-in optimizers carry their state over at their next step. An optimizer of
your own needs a call to `follow_patterns`.

Args:
    weight: A sparse leaf, such as a parameter.
    drop: The positions in `weight.values()` of the entries, or blocks, to remove.
    grow: The coordinates of those to add, as an integer tensor of [ndim, count].
    grown_values: Their values, of shape [count], or [count, height, width] for blocks. By
        default they are zero.

Raises:
    ValueError: An entry to grow stays stored, or is given twice.

Note:
    A 2:4 weight must be left with two entries in each group. If it is not, the error names
    the group.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> grow = sg.tensor([[0], [1]])  # Row 0, column 1.
    >>> sg.sparsity.rewire(weight, sg.tensor([1]), grow, sg.tensor([7.0]))
    >>> weight.to_dense().tolist()
    [[5.0, 7.0], [0.0, 3.0]])doc";

void bind_sparsity(Binder b) {
  using namespace sparsity;
  b.function("prune",
             unlocking(+[](X x, double sparsity, std::optional<Layout> layout, MaybeShape blocksize,
                           bool transposable) {
               return prune(x, sparsity, {layout, blocksize, transposable});
             }),
             prune_doc, "x"_a, "sparsity"_a, py::kw_only(), "layout"_a = py::none(),
             "blocksize"_a = py::none(), "transposable"_a = false);
  b.function("layer_densities",
             unlocking(+[](const Tensors& weights, double sparsity, const std::string& name) {
               return layer_densities(weights, sparsity, distribution_named(name));
             }),
             layer_densities_doc, "weights"_a, "sparsity"_a, "distribution"_a = "uniform");
  b.internal("_sparsify", sparsify_modules);
  b.internal("_densify", [](const Tensors& weights) {
    wait_for_other_threads();
    densify(weights);
  });
  b.internal("_laid_like", unlocking(detail::laid_like));
  b.function("smallest_entries", unlocking(smallest_entries), smallest_entries_doc, "weight"_a,
             "count"_a);
  b.function("random_unstored", unlocking(random_unstored), random_unstored_doc, "weight"_a,
             "count"_a);
  b.function("random_replacements", unlocking(random_replacements), random_replacements_doc,
             "weight"_a, "drop"_a);
  b.function(
      "rewire",
      [](X weight, MaybeTensor drop, MaybeTensor grow, MaybeTensor values) {
        wait_for_other_threads();
        rewire(weight, drop, grow, values);
      },
      rewire_doc, "weight"_a, "drop"_a = py::none(), "grow"_a = py::none(),
      "grown_values"_a = py::none());
  b.internal("_record_gradients", [](X weight) {
    const GradientRecorder recorder(weight);
    const auto top = [recorder](Int count, MaybeInt candidates) {
      const Unlocked unlocked;
      return top_unstored_gradients(recorder, count, {candidates});
    };
    const auto replacements = [recorder](X drop, MaybeInt candidates) {
      const Unlocked unlocked;
      return top_replacements(recorder, drop, {candidates});
    };
    return std::array<py::cpp_function, 2>{top, replacements};
  });
  b.internal("_set", schedule<SET, SETOptions, Int, double, MaybeInt>);
  b.internal("_rigl", schedule<RigL, RigLOptions, Int, double, MaybeInt, MaybeInt>);
  b.internal("_gradual_pruning", [](const nn::NamedTensors& parameters, const GivenGroups& groups,
                                    double sparsity, Int begin, Int end, Int interval,
                                    const std::string& distribution) {
    return schedule<GradualPruning, GradualPruningOptions>(
        parameters, groups, sparsity, begin, end, interval, distribution_named(distribution));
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
  bind_sparsity(b.in("sparsity"));
  b.internal("_batches", batches);
}

}  // namespace sievegrad::python
