#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/dtype_limits.h>
#include <sievegrad/distributed/detail/replicas.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/compute_optimizer.h>
#include <sievegrad/kernels/runtime.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/optim/detail/steps.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/conversions.h>

#include "read_settings.h"

namespace sievegrad::detail {
namespace {

using optim::ParamGroup;
using optim::Settings;
using optim::State;

/// The operands of one parameter's step. Where the gradient holds some rows and the rule leaves the
/// others as they are, these are copies of those rows, which `finish` writes back. So are a masked
/// parameter's values, which keeps its absent entries out of the step. A half parameter is stepped
/// through its master values, which `finish` rounds into it. With `has_kernel`, the step is taken
/// by `take_step`, to which some devices leave the master values.
class StepOperands {
 public:
  /// `piece` is the rows to step, among those that the gradient holds. Unset, it steps everything.
  StepOperands(const Tensor& param, State& state, std::optional<Window> piece,
               bool has_kernel = false)
      : param_(unmasked(param)), mask_(mask_of(param)), state_(state) {
    const compute::HarmlessWrites guarded_by_each_rule;
    check_write(values_of(param_), false);
    const Tensor grad = unmasked(param.grad());
    if (piece) rows_ = piece->of(cells_in_grid(pattern_of(grad)).sources());
    grad_ = piece ? piece->of(values_of(grad)) : values_on(pattern_of(param), grad);
    stored_ = mask_.defined() ? filled(param) : part_of(values_of(param_));
    is_in_place_ = has_kernel && !mask_.defined() && !rows_.defined() && stored_.is_contiguous() &&
                   compute::steps_many(param.device());
    if (!has_master()) state.tensors.erase("master");
    if (has_master() && !state.tensors["master"].defined()) {
      state.tensors["master"] = wrap(prim::widen(filled(param)), pattern_of(param));
    }
    if (!is_in_place_) grad_ = prim::widen(grad_);
    values_ = has_master() && !is_in_place_ ? master_values() : stored_;
  }

  const Array& values() const { return values_; }
  const Array& grad() const { return grad_; }

  /// The contiguous values of a state tensor, which starts as `initial`.
  Array state(const std::string& name, double initial = 0) {
    Tensor& tensor = state_.tensors[name];
    const DType dtype = accumulation_dtype(param_.dtype());
    tensor = tensor.defined() ? tensor.to(dtype).contiguous() : full_like(param_, initial, {dtype});
    return part_of(values_of(tensor));
  }

  /// Takes the step and finishes.
  void take_step(const StepRule& rule, const Array& mean, const Array& square = {}) {
    compute::StepArrays arrays{values_, grad_, mean, square};
    if (const Tensor& steps = state_.growth_step; steps.defined() && square.defined())
      arrays.growth_steps = part_of(compute::contiguous(values_of(steps)));
    if (is_in_place_ && has_master()) arrays.master = state("master");
    compute::take_step(rule, arrays);
    if (is_in_place_) return;
    compute::StepQueue::flush_open();
    finish();
  }

  /// 1 - beta^age, where an entry's age counts its own steps, with this one.
  Array bias_correction(double beta) const {
    const Array step = compute::full({}, state_.step + 1, values_.dtype(), values_.device());
    const Tensor& grown = state_.growth_step;
    const Array age = grown.defined() ? step - compute::cast(values_of(grown), step.dtype()) : step;
    return -prim::unary(UnaryOp::Expm1, age * std::log(beta));
  }

  Array decayed_grad(double weight_decay) const {
    return weight_decay == 0 ? grad_ : grad_ + values_ * weight_decay;
  }

  void descend(const Array& direction, double lr) const {
    compute::binary_into(BinaryOp::Sub, values_, compute::unless_failed(direction * lr, 0),
                         values_);
    ++values_.storage().version;
  }

  void finish() const {
    if (has_master()) {
      compute::copy_into(values_, stored_);
      ++stored_.storage().version;
    }
    if (mask_.defined()) {
      const Array& whole = values_of(param_);
      compute::copy_into(compute::where(mask_, stored_, whole), whole);
      ++whole.storage().version;
    }
    for (const auto& [part, whole] : copies_) {
      if (is_by_columns(whole)) {
        compute::scatter_into(part.transposed(), rows_, whole.transposed(), 1);
      } else {
        const Array packed = compute::contiguous(whole);
        compute::scatter_into(part, rows_, packed);
        if (!whole.is_contiguous()) compute::copy_into(packed, whole);
      }
      ++whole.storage().version;
    }
  }

 private:
  bool has_master() const { return is_half(param_.dtype()); }

  /// A master value holds for as long as it rounds to its entry. If it does not, the entry was
  /// overwritten or newly grown. Unlike a count of writes, this also sees writes through memory
  /// that another library shares, and survives a checkpoint.
  Array master_values() {
    Array master = state("master");
    const Array rounded = compute::cast(master, stored_.dtype());
    compute::copy_into(compute::where(compute::compare(CompareOp::Equal, rounded, stored_), master,
                                      prim::widen(stored_)),
                       master);
    return master;
  }

  static bool is_by_columns(const Array& table) {
    return table.rank() == 2 && table.transposed().is_contiguous();
  }

  Array part_of(const Array& whole) {
    if (!rows_.defined()) return whole;
    const Array part =
        is_by_columns(whole)
            ? compute::contiguous(compute::gather(whole.transposed(), rows_, 1).transposed())
            : compute::gather(whole, rows_);
    return copies_.emplace_back(part, whole).first;
  }

  Tensor param_;
  Array mask_;
  State& state_;
  Array rows_;
  Array grad_;
  Array stored_;  ///< In the parameter's dtype.
  Array values_;
  bool is_in_place_ = false;  ///< Whether the kernel does it all, so that it may be queued.
  std::vector<std::pair<Array, Array>> copies_;
};

/// Calls `step` with the parameter's operands. If the rule `may_skip_rows` that the gradient lacks,
/// the others come in pieces, whose copies stay in a cache until they are written back.
template <class Step>
void step_in_pieces(const Tensor& param, State& state, bool may_skip_rows, bool has_kernel,
                    const Step& step) {
  const auto take = [&](std::optional<Window> piece) {
    StepOperands operands(param, state, piece, has_kernel);
    step(operands);
  };
  const Tensor grad = param.grad();
  if (!may_skip_rows || pattern_of(grad) == pattern_of(param)) return take({});
  const Int rows = pattern_of(grad).stored();
  const Int elements = compute::properties(param.device()).panel_elements / 8 * get_num_threads();
  const Int width = std::max<Int>(pattern_of(grad).form().cell_size(), 1);
  // Any other table is copied whole to be written to.
  const bool is_plain = !param.is_masked() && raw_values(param).is_contiguous();
  const Int length = is_plain ? std::max<Int>(elements / width, 1) : rows;
  Int first = 0;
  do {
    take(Window{0, rows, first, std::min(length, rows - first)});
  } while ((first += length) < rows);
}

/// state = decay x state + term. Denormals are flushed, since they are slow on most processors.
void decay_and_add(const Array& state, double decay, const Array& term) {
  const Array next = state * decay + term;
  const double smallest = smallest_normal(state.dtype());
  const Array is_tiny =
      compute::compare(CompareOp::Less, prim::unary(UnaryOp::Abs, next), smallest);
  compute::copy_into(compute::unless_failed(prim::where(is_tiny, 0, next), state), state);
}

optim::Betas betas_in(const Settings& settings) {
  const std::vector<double> betas = numbers_of(settings.at("betas"));
  if (betas.size() != 2) fail<ValueError>("betas has {} numbers, not two.", betas.size());
  for (const double beta : betas) {
    if (!(beta >= 0 && beta < 1)) fail<ValueError>("a beta is {}, but must be in [0, 1).", beta);
  }
  return {betas[0], betas[1]};
}

void take_adam_step(const AdamStep& step, StepOperands& operands) {
  const Array mean = operands.state("exp_avg");
  operands.take_step(step, mean, operands.state("exp_avg_sq"));
}

/// The kernels keep two moments, so this rule, which has a third tensor, is composed.
void take_amsgrad_step(const AdamStep& step, StepOperands& operands) {
  const Array grad = operands.decayed_grad(step.decoupled ? 0 : step.weight_decay);
  const Array mean = operands.state("exp_avg");
  const Array square = operands.state("exp_avg_sq");
  const Array largest = operands.state("max_exp_avg_sq");
  decay_and_add(mean, step.beta1, grad * (1 - step.beta1));
  decay_and_add(square, step.beta2, grad * grad * (1 - step.beta2));
  compute::binary_into(BinaryOp::Maximum, largest, square, largest);
  const Array scale =
      prim::unary(UnaryOp::Sqrt, largest / operands.bias_correction(step.beta2)) + step.eps;
  const Array direction = mean / (operands.bias_correction(step.beta1) * scale);
  const bool shrinks = step.decoupled && step.weight_decay != 0;
  operands.descend(shrinks ? direction + operands.values() * step.weight_decay : direction,
                   step.lr);
  operands.finish();
}

UpdateRule sgd_rule(const Settings& settings) {
  const double momentum = setting_at_least(settings, "momentum", 0);
  const double dampening = fraction_setting(settings, "dampening");
  const bool nesterov = number_setting(settings, "nesterov") != 0;
  if (nesterov && (momentum == 0 || dampening != 0)) {
    fail<ValueError>("nesterov needs a momentum above 0, and no dampening.");
  }
  const auto update = [=](const Tensor& param, State& state, const ParamGroup& group) {
    const SgdStep step{.lr = group.lr,
                       .momentum = momentum,
                       .dampening = dampening,
                       .weight_decay = group.weight_decay,
                       .nesterov = nesterov,
                       .first = !state.tensors.contains("momentum_buffer")};
    const bool may_skip_rows = momentum == 0 && group.weight_decay == 0;
    step_in_pieces(param, state, may_skip_rows, true, [&](StepOperands& operands) {
      operands.take_step(step, momentum == 0 ? Array() : operands.state("momentum_buffer"));
    });
  };
  return {.optional_state = {{"momentum_buffer", momentum != 0}}, .update = update};
}

UpdateRule adam_rule(const Settings& settings) {
  const optim::Betas betas = betas_in(settings);
  const double eps = setting_at_least(settings, "eps", 0);
  const bool decoupled = number_setting(settings, "decoupled_weight_decay") != 0;
  const bool amsgrad = number_setting(settings, "amsgrad") != 0;
  const auto update = [=](const Tensor& param, State& state, const ParamGroup& group) {
    const AdamStep step{.lr = group.lr,
                        .beta1 = betas.first,
                        .beta2 = betas.second,
                        .eps = eps,
                        .weight_decay = group.weight_decay,
                        .decoupled = decoupled,
                        .step = state.step + 1};
    StepOperands operands(param, state, {}, !amsgrad);
    (amsgrad ? take_amsgrad_step : take_adam_step)(step, operands);
  };
  return {.state = {"exp_avg", "exp_avg_sq"},
          .optional_state = {{"max_exp_avg_sq", amsgrad}},
          .update = update};
}

UpdateRule sparse_adam_rule(const Settings& settings) {
  const optim::Betas betas = betas_in(settings);
  const double eps = setting_at_least(settings, "eps", 0);
  const auto update = [=](const Tensor& param, State& state, const ParamGroup& group) {
    if (group.weight_decay != 0) fail<ValueError>("has no weight decay. Use Adam or AdamW.");
    const Int step = state.step + 1;
    // Adam adds eps after it corrects the second moment, and this rule adds it before.
    const AdamStep rule{.lr = group.lr,
                        .beta1 = betas.first,
                        .beta2 = betas.second,
                        .eps = eps / std::sqrt(1 - std::pow(betas.second, step)),
                        .step = step};
    step_in_pieces(param, state, true, true, std::bind_front(take_adam_step, rule));
  };
  return {.state = {"exp_avg", "exp_avg_sq"}, .update = update};
}

UpdateRule adagrad_rule(const Settings& settings) {
  const double lr_decay = setting_at_least(settings, "lr_decay", 0);
  const double initial_sum = setting_at_least(settings, "initial_accumulator_value", 0);
  const double eps = setting_at_least(settings, "eps", 0);
  const auto update = [=](const Tensor& param, State& state, const ParamGroup& group) {
    step_in_pieces(param, state, group.weight_decay == 0, false, [&](StepOperands& operands) {
      const Array grad = operands.decayed_grad(group.weight_decay);
      const Array sum = operands.state("sum", initial_sum);
      compute::binary_into(BinaryOp::Add, sum, compute::unless_failed(grad * grad, 0), sum);
      operands.descend(grad / (prim::unary(UnaryOp::Sqrt, sum) + eps),
                       group.lr / (1 + static_cast<double>(state.step) * lr_decay));
      operands.finish();
    });
  };
  return {.state = {"sum"}, .update = update};
}

UpdateRule rmsprop_rule(const Settings& settings) {
  const double alpha = fraction_setting(settings, "alpha");
  const double eps = setting_at_least(settings, "eps", 0);
  const double momentum = setting_at_least(settings, "momentum", 0);
  const bool centered = number_setting(settings, "centered") != 0;
  const auto update = [=](const Tensor& param, State& state, const ParamGroup& group) {
    StepOperands operands(param, state, {});
    const Array grad = operands.decayed_grad(group.weight_decay);
    Array variance = operands.state("square_avg");
    decay_and_add(variance, alpha, grad * grad * (1 - alpha));
    if (centered) {
      const Array mean = operands.state("grad_avg");
      decay_and_add(mean, alpha, grad * (1 - alpha));
      variance = prim::unary(UnaryOp::Relu, variance - mean * mean);
    }
    Array direction = grad / (prim::unary(UnaryOp::Sqrt, variance) + eps);
    if (momentum > 0) {
      const Array velocity = operands.state("momentum_buffer");
      decay_and_add(velocity, momentum, direction);
      direction = velocity;
    }
    operands.descend(direction, group.lr);
    operands.finish();
  };
  return {.state = {"square_avg"},
          .optional_state = {{"grad_avg", centered}, {"momentum_buffer", momentum > 0}},
          .update = update};
}

UpdateRule rule_named(std::string_view name, const Settings& settings) {
  const ErrorScope scope(name);
  if (name == "SGD") return sgd_rule(settings);
  if (name == "Adam") return adam_rule(settings);
  if (name == "SparseAdam") return sparse_adam_rule(settings);
  if (name == "Adagrad") return adagrad_rule(settings);
  if (name == "RMSprop") return rmsprop_rule(settings);
  fail<ValueError>("is not a built-in optimizer.");
}

}  // namespace

Settings with_momentum(Settings settings, double momentum) {
  if (settings.contains("betas")) {
    settings["betas"] = std::vector{momentum, betas_in(settings).second};
  } else if (settings.contains("momentum")) {
    settings["momentum"] = momentum;
  } else {
    fail<ValueError>("the optimizer has neither a momentum nor betas. Turn cycle_momentum off.");
  }
  return settings;
}

UpdateRule update_rule(std::string_view name, const Settings& settings) {
  UpdateRule rule = rule_named(name, settings);
  // The ranks of a DataParallel compare these numbers, which must be the same on all.
  std::vector<double> numbers;
  for (const auto& setting : settings) {
    std::ranges::copy(numbers_of(setting.second), std::back_inserter(numbers));
  }
  rule.update = [name = std::string(name), numbers = std::move(numbers),
                 formula = std::move(rule.update)](const Tensor& param, State& state,
                                                   const ParamGroup& group) {
    const ErrorScope scope(name);
    note_step_settings(param, numbers);
    formula(param, state, group);
  };
  return rule;
}

}  // namespace sievegrad::detail
