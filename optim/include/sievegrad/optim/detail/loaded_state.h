#pragma once

// What a saved optimizer must satisfy before it is loaded, in either language.

#include <sievegrad/optim/optimizer.h>

namespace sievegrad::detail {

/// The key of `State::growth_step` in files and in Python's dicts.
inline constexpr const char* growth_step_key = "born";

/// Refuses saved groups unless they have the optimizer's `sizes`, list each parameter once, and
/// list all those `with_state`. Parameters are named by the text of their saved numbers.
void check_loaded_groups(const std::vector<std::vector<std::string>>& groups,
                         const std::vector<std::string>& with_state,
                         const std::vector<std::size_t>& sizes);

/// One parameter's saved state.
struct LoadedState {
  std::optional<double> step{};
  /// A value that is not a tensor is listed as an undefined one.
  std::map<std::string, Tensor> tensors{};
};

/// Whether an optimizer of ours or of PyTorch's keeps a tensor of this name.
bool is_state_name(std::string_view name);

/// Refuses a state from which an optimizer cannot go on. It keeps the tensors `needed`, or any if
/// that is unset, and may keep the `optional` ones.
void check_loaded_state(const LoadedState& state, const Tensor& param,
                        const optim::StateNames& needed,
                        const std::map<std::string, bool>& optional = {});

/// Refuses a count of steps that is negative, not whole, or too large to go on from.
void check_step_count(double steps);

}  // namespace sievegrad::detail
