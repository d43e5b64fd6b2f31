#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/recomputation.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/repeated_draws.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/ops/autograd.h>
#include <sievegrad/ops/detail/enter.h>

#include <algorithm>

namespace sievegrad {

using namespace detail;

namespace {

/// All that it takes to call a function again as it was called first.
class CheckpointedCall {
 public:
  CheckpointedCall(std::function<Tensors(const Tensors&)> function, const Tensors& inputs)
      : function_(std::move(function)) {
    for (const Tensor& x : inputs) {
      const auto is_it = [&](const Tensor& other) { return other.is_same(x); };
      const TensorType type(x, holds_rows(x) ? std::optional(*rows_made_with(x)) : std::nullopt);
      arguments_.push_back({SavedArray(held_values(x)), type, edge_of(held_values(x)),
                            std::ranges::find_if(inputs, is_it) - inputs.begin()});
    }
  }

  Tensors first(Tensors inputs) {
    // A tensor that was padded since it was packed would take other steps than its restored self.
    if (std::ranges::any_of(inputs, rows_made_with)) inputs = restored();
    Tensors outputs = call(inputs);
    check_unchanged();
    return outputs;
  }

  void again() {
    const ErrorScope scope("checkpoint");
    const GradModeGuard recording(true);
    const HiddenTangents as_in_forward;
    const AutocastAs same_precision(autocast_);
    for (const Argument& argument : arguments_) argument.values.recompute();
    check_unchanged();
    call(restored());
  }

 private:
  struct Argument {
    SavedArray values;
    TensorType type;
    Edge origin;
    Int first_position;  ///< Operations notice a tensor that is given twice.
  };

  Tensors call(const Tensors& inputs) {
    const RepeatedDraws same_numbers(draws_);
    const ErrorScope users_code("");
    return function_(inputs);
  }

  Tensors restored() const {
    Tensors inputs;
    for (const auto& [values, type, origin, first_position] : arguments_) {
      inputs.push_back(first_position < std::ssize(inputs) ? inputs[first_position]
                                                           : type.holding(values.restore(origin)));
    }
    return inputs;
  }

  void check_unchanged() const {
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      if (!arguments_[i].values.was_written()) continue;
      fail<AutogradError>(
          "input {} was changed in place, so backward cannot compute the function again. Change a "
          "clone() of it.",
          i);
    }
  }

  std::function<Tensors(const Tensors&)> function_;
  std::vector<Argument> arguments_;
  std::vector<RandomKey> draws_;
  AutocastState autocast_ = autocast_state();
};

}  // namespace

Tensors autograd::checkpoint(const std::function<Tensors(const Tensors&)>& function,
                             const Tensors& inputs) {
  // Tangents are gone by the time of backward, and a program has no graph of its own.
  if (!is_grad_enabled() || is_any_level_open() || active_tracer() != nullptr) {
    return function(inputs);
  }
  const ErrorScope scope("checkpoint");
  const auto call = std::make_shared<CheckpointedCall>(function, inputs);
  Tensors outputs;
  Recomputation::run([&] { outputs = call->first(inputs); }, [call] { call->again(); });
  return outputs;
}

}  // namespace sievegrad
