#pragma once

// The step of L-BFGS, under the classes of both languages.

#include <sievegrad/optim/lbfgs.h>

#include <span>

namespace sievegrad::detail {

/// Refuses senseless options, and any count of groups but one.
void check_lbfgs(const optim::LBFGSOptions& options, std::size_t group_count);

/// Refuses the states of an optimizer's parameters unless they are one whole history, or none.
void check_lbfgs_states(std::span<optim::State* const> states);

/// `states[i]` is that of `params[i]`. `evaluate` runs with gradients enabled, leaves them in the
/// parameters, and returns the loss. If it throws, the states hold the history up to then.
void lbfgs_step(const Tensors& params, std::span<optim::State* const> states,
                const optim::LBFGSOptions& options, const std::function<double()>& evaluate);

}  // namespace sievegrad::detail
