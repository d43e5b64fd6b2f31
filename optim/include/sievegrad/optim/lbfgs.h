#pragma once

// The L-BFGS optimizer.

#include <sievegrad/optim/optimizer.h>

#include <functional>

#pragma GCC visibility push(default)
namespace sievegrad::optim {

/// How `LBFGS` chooses the length of a step.
enum class LineSearch : std::uint8_t {
  None,         ///< Each step is `lr` times the direction.
  StrongWolfe,  ///< From there, it seeks a step that meets the strong Wolfe conditions.
};

/// Options of `LBFGS`.
struct LBFGSOptions {
  double lr = 1;
  /// The most iterations in one `step`.
  std::int64_t max_iter = 20;
  /// A `step` ends once it has called the closure this often. Unset: 5 / 4 of `max_iter`.
  std::optional<std::int64_t> max_eval{};
  /// A `step` ends when no entry of the gradient is larger.
  double tolerance_grad = 1e-7;
  /// A `step` ends when the loss, or every entry, changes by less.
  double tolerance_change = 1e-9;
  /// How many past steps estimate the curvature. Each costs twice the parameters' stored values.
  std::int64_t history_size = 100;
  LineSearch line_search_fn = LineSearch::None;
  bool maximize = false;
};

/// The limited-memory BFGS method, on the stored and present entries of all parameters as one
/// vector. It takes one group, on one device. State: "last_step", "last_grad", and the past steps
/// and their changes of the gradient as "s0", "y0" and so on. `State::step` counts iterations.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(const Tensors& params, const LBFGSOptions& options = {});

  /// Takes up to `max_iter` iterations, and returns the first loss. `closure` must clear the
  /// gradients, compute the loss, call its `backward` and return it.
  Tensor step(const std::function<Tensor()>& closure);

  Settings settings() const override;
  StateNames state_names() const override;

 protected:
  /// It throws, since the base's `step` has no closure.
  void update(const Tensor& param, State& state, const ParamGroup& group) override;

 private:
  LBFGSOptions options_;
};

}  // namespace sievegrad::optim
#pragma GCC visibility pop
