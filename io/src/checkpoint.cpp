#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/checkpoint.h>
#include <sievegrad/kernels/generator.h>

namespace sievegrad::io {
namespace {

using namespace detail;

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
    (key.as_text() == "born" ? state.born : state.tensors[key.as_text()]) = tensor.detach().clone();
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
  for (std::size_t at = 0; at < groups.size(); ++at) {
    optim::ParamGroup& group = groups[at];
    const Value& settings = saved_groups[at];
    const List& numbers = settings.at("params").items();
    if (numbers.size() != group.params.size()) {
      fail<ValueError>("the optimizer's group {} has {} parameters in the checkpoint, but {} here.",
                       at, numbers.size(), group.params.size());
    }
    group.lr = settings.at("lr").as_real();
    group.weight_decay = settings.at("weight_decay").as_real();
    if (settings.contains("initial_lr")) group.initial_lr = settings.at("initial_lr").as_real();
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const bool has_state = saved.at("state").contains(numbers[i]);
      states.emplace_back(group.params[i],
                          has_state ? state_from(saved.at("state").at(numbers[i]), group.params[i])
                                    : optim::State());
    }
  }
  return [&optimizer, groups, states] {
    std::ranges::copy(groups, optimizer.param_groups().begin());
    for (const auto& [param, state] : states) optimizer.state(param) = state;
    optimizer.follow_patterns();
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
    saved.emplace_back("lr_scheduler", Dict{{"last_epoch", training.lr_scheduler->last_epoch()}});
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
  if (training.optimizer != nullptr) {
    // A model of other shapes is the likelier cause, and its error names the parameter.
    if (training.model != nullptr) training.model->check_state_dict(saved.at("model").tensors());
    changes.push_back(prepare_optimizer(*training.optimizer, saved.at("optimizer")));
  }
  if (training.lr_scheduler != nullptr) {
    const std::int64_t steps = count_of_steps(saved.at("lr_scheduler").at("last_epoch"));
    changes.emplace_back([&, steps] { training.lr_scheduler->set_last_epoch(steps); });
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
  set_rng_state(generator);
}

}  // namespace sievegrad::io
