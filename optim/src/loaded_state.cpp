#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/optim/detail/loaded_state.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace sievegrad::detail {
namespace {

/// The tensors that tell one kind of optimizer from another, PyTorch's included.
bool belongs_to_a_rule(std::string_view name) {
  constexpr std::array names{"acc_delta",  "ax",       "exp_avg",        "exp_avg_sq",
                             "exp_inf",    "grad_avg", "max_exp_avg_sq", "momentum_buffer",
                             "mu_product", "prev",     "square_avg",     "sum"};
  return std::ranges::find(names, name) != names.end();
}

/// Moments that start afresh would not suit a saved count of steps, nor saved ones a fresh count.
void check_is_whole(const LoadedState& state, const std::vector<std::string>& needed) {
  const auto is_saved = [&](const std::string& name) { return state.tensors.contains(name); };
  if (state.step.value_or(0) == 0 && std::ranges::none_of(needed, is_saved)) return;
  for (const std::string& name : needed) {
    // PyTorch's SGD saves its momentum without a count of steps.
    if (is_saved(name) && (state.step || name == "momentum_buffer")) continue;
    fail<ValueError>("the state lacks '{}', so it is not whole, or of another kind of optimizer.",
                     is_saved(name) ? "step" : name);
  }
}

}  // namespace

void check_loaded_groups(const std::vector<std::vector<std::string>>& groups,
                         const std::vector<std::string>& with_state,
                         const std::vector<std::size_t>& sizes) {
  std::vector<std::size_t> saved_sizes;
  std::set<std::string> listed;
  for (const std::vector<std::string>& group : groups) {
    saved_sizes.push_back(group.size());
    for (const std::string& number : group) {
      if (listed.insert(number).second) continue;
      fail<ValueError>("the saved groups list parameter {} twice.", number);
    }
  }
  if (saved_sizes != sizes) {
    fail<ValueError>("saved groups of [{}] parameters do not fit the optimizer's, of [{}].",
                     fmt::to_string(fmt::join(saved_sizes, ", ")),
                     fmt::to_string(fmt::join(sizes, ", ")));
  }
  for (const std::string& number : with_state) {
    if (listed.contains(number)) continue;
    fail<ValueError>("parameter {} has saved state, but is in no group.", number);
  }
}

bool is_state_name(std::string_view name) {
  return belongs_to_a_rule(name) || name == "master" || name == growth_step_key;
}

void check_loaded_state(const LoadedState& state, const Tensor& param,
                        const optim::StateNames& needed,
                        const std::map<std::string, bool>& optional) {
  check_step_count(state.step.value_or(0));
  for (const auto& [name, tensor] : state.tensors) {
    if (needed && belongs_to_a_rule(name) && std::ranges::count(*needed, name) == 0 &&
        !optional.contains(name)) {
      fail<ValueError>(
          "the state has '{}', which this optimizer does not keep. Build it as the saved one was.",
          name);
    }
    if (!tensor.defined() || tensor.is_masked()) {
      fail<ValueError>("the state's '{}' is not a plain tensor.", name);
    }
    if (tensor.shape() != param.shape()) {
      fail<ShapeError>(
          "the state's '{}' has shape {}, but its parameter has {}. Give the optimizer the saved "
          "one's parameters, in the same order.",
          name, tensor.shape(), param.shape());
    }
  }
  if (needed) check_is_whole(state, *needed);
}

void check_step_count(double steps) {
  if (!(steps >= 0 && steps < 0x1p62) || steps != std::floor(steps)) {
    fail<ValueError>("the state counts {} steps.", steps);
  }
}

}  // namespace sievegrad::detail
