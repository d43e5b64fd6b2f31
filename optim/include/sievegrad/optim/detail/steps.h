#pragma once

// An optimizer's step, as functions that keep nothing between calls. The classes of both languages
// hold the groups and the state, and pass them in.

#include <sievegrad/optim/optimizer.h>

#include <functional>
#include <span>

namespace sievegrad::detail {

/// Steps one parameter by its gradient. `state.step` counts the steps before this one.
using Update =
    std::function<void(const Tensor& param, optim::State& state, const optim::ParamGroup& group)>;

/// A built-in optimizer's formula, for one choice of the settings that are not in a ParamGroup.
struct UpdateRule {
  /// The tensors that every step leaves in the state.
  std::vector<std::string> state{};
  /// The tensors that only some settings use, and whether these settings do.
  std::map<std::string, bool> optional_state{};
  Update update{};
};

/// The rule "SGD", "Adam", "SparseAdam", "Adagrad" or "RMSprop". Refuses senseless settings.
UpdateRule update_rule(std::string_view name, const optim::Settings& settings);

/// An optimizer's settings with this momentum or first beta. Refuses those that have neither.
optim::Settings with_momentum(optim::Settings settings, double momentum);

/// Refuses a rate or a weight decay that is negative or not finite.
void check_group(const optim::ParamGroup& group);

/// Refuses `params` that are not leaves, that repeat, or that an optimizer which has `held` has.
void check_new_parameters(const Tensors& params, const Tensors& held);

/// Throws if a step would drop the tangent of the parameter or of its gradient.
void refuse_tangents(const Tensor& param);

/// Updates each of the group's parameters that has a gradient. `states[i]` is that of `params[i]`.
/// If this throws, the parameters whose count of steps has risen are those that were updated.
/// The steps of an `update` that `is_built_in` may be taken together, after the last call of it.
void step_group(const optim::ParamGroup& group, std::span<optim::State* const> states,
                const Update& update, bool is_built_in);

}  // namespace sievegrad::detail
