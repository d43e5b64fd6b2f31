#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/distributed/detail/replicas.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/optim/optimizer.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/conversions.h>

#include <cfloat>

namespace sievegrad::optim {

using namespace detail;

namespace {

/// The operands of one parameter's step. Where the gradient holds some rows and the rule leaves the
/// others as they are, these are copies of those rows, which `finish` writes back. So are a masked
/// parameter's values, which keeps its absent entries out of the step. A half parameter is stepped
/// through its master values, which `finish` rounds into it.
class Operands {
 public:
  Operands(const Tensor& param, State& state, bool may_skip_rows)
      : param_(unmasked(param)), mask_(mask_of(param)), state_(state) {
    check_write(values_of(param_), false);
    const Tensor grad = unmasked(param.grad());
    if (may_skip_rows && pattern_of(grad) != pattern_of(param)) {
      rows_ = cells_in_grid(pattern_of(grad)).sources();
    }
    grad_ = prim::widen(rows_.defined() ? values_of(grad) : values_on(pattern_of(param), grad));
    stored_ = mask_.defined() ? filled(param) : part_of(values_of(param_));
    if (!has_master()) state.tensors.erase("master");
    values_ = has_master() ? master_values(param) : stored_;
  }

  const Array& values() const { return values_; }
  const Array& grad() const { return grad_; }

  /// The contiguous values of a state tensor, which starts as `initial`.
  Array state(const std::string& name, double initial = 0) {
    Tensor& tensor = state_.tensors[name];
    const DType dtype = compute::accumulation_dtype(param_.dtype());
    tensor = tensor.defined() ? tensor.to(dtype).contiguous() : full_like(param_, initial, {dtype});
    return part_of(values_of(tensor));
  }

  Array born() {
    return state_.born.defined() ? part_of(compute::contiguous(values_of(state_.born))) : Array();
  }

  Array decayed_grad(double weight_decay) const {
    return weight_decay == 0 ? grad_ : grad_ + values_ * weight_decay;
  }

  void descend(const Array& direction, double lr) const {
    compute::binary_into(BinaryOp::Sub, values_, direction * lr, values_);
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
  bool has_master() const { return compute::accumulation_dtype(param_.dtype()) != param_.dtype(); }

  /// A master value holds for as long as it rounds to its entry. If it does not, the entry was
  /// overwritten or newly grown. Unlike a count of writes, this also sees writes through memory
  /// that another library shares, and survives a checkpoint.
  Array master_values(const Tensor& param) {
    if (Tensor& master = state_.tensors["master"]; !master.defined()) {
      master = wrap(prim::widen(filled(param)), pattern_of(param));
    }
    Array master = state("master");
    const Array present = prim::widen(stored_);
    const Array rounded = prim::widen(compute::cast(master, stored_.dtype()));
    compute::copy_into(
        compute::where(compute::compare(CompareOp::Equal, rounded, present), master, present),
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
  std::vector<std::pair<Array, Array>> copies_;
};

/// state = decay x state + term. Denormals are flushed, since they are slow on most processors.
void decay_and_add(const Array& state, double decay, const Array& term) {
  const Array next = state * decay + term;
  const double smallest = state.dtype() == float32 ? FLT_MIN : DBL_MIN;
  const Array is_tiny =
      compute::compare(CompareOp::Less, prim::unary(UnaryOp::Abs, next), smallest);
  compute::copy_into(prim::where(is_tiny, prim::number(0, next), next), state);
}

void check_betas(const Betas& betas) {
  for (const double beta : {betas.first, betas.second}) {
    if (!(beta >= 0 && beta < 1)) fail<ValueError>("a beta is {}, but must be in [0, 1).", beta);
  }
}

std::vector<std::string> adam_moments() { return {"exp_avg", "exp_avg_sq"}; }

void take_adam_step(const AdamStep& step, Operands& operands) {
  const Array mean = operands.state("exp_avg");
  const Array square = operands.state("exp_avg_sq");
  compute::adam_step(step, operands.values(), operands.grad(), mean, square, operands.born());
  operands.finish();
}

}  // namespace

SGD::SGD(const Tensors& params, const SGDOptions& options)
    : Optimizer(params, options.lr, options.weight_decay), options_(options) {
  const ErrorScope scope("SGD");
  check_at_least("momentum", options.momentum, 0);
  check_fraction("dampening", options.dampening);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail<ValueError>("nesterov needs a momentum above 0, and no dampening.");
  }
}

Settings SGD::settings() const {
  return {{"momentum", options_.momentum},
          {"dampening", options_.dampening},
          {"nesterov", options_.nesterov}};
}

StateNames SGD::state_names() const {
  std::vector<std::string> names;
  if (options_.momentum != 0) names.emplace_back("momentum_buffer");
  return names;
}

void SGD::update(const Tensor& param, State& state, const ParamGroup& group) {
  const ErrorScope scope("SGD");
  note_step_settings(param, {options_.momentum, options_.dampening, options_.nesterov ? 1.0 : 0.0});
  const SgdStep step{.lr = group.lr,
                     .momentum = options_.momentum,
                     .dampening = options_.dampening,
                     .weight_decay = group.weight_decay,
                     .nesterov = options_.nesterov,
                     .first = !state.tensors.contains("momentum_buffer")};
  Operands operands(param, state, step.momentum == 0 && step.weight_decay == 0);
  const Array velocity = step.momentum == 0 ? Array() : operands.state("momentum_buffer");
  compute::sgd_step(step, operands.values(), operands.grad(), velocity);
  operands.finish();
}

Adam::Adam(const Tensors& params, const AdamOptions& options)
    : Optimizer(params, options.lr, options.weight_decay), options_(options) {
  const ErrorScope scope("Adam");
  check_at_least("eps", options.eps, 0);
  check_betas(options.betas);
}

Settings Adam::settings() const {
  return {{"betas", std::vector{options_.betas.first, options_.betas.second}},
          {"eps", options_.eps},
          {"decoupled_weight_decay", decoupled_}};
}

StateNames Adam::state_names() const { return adam_moments(); }

void Adam::update(const Tensor& param, State& state, const ParamGroup& group) {
  const ErrorScope scope("Adam");
  note_step_settings(
      param, {options_.betas.first, options_.betas.second, options_.eps, decoupled_ ? 1.0 : 0.0});
  Operands operands(param, state, false);
  take_adam_step({.lr = group.lr,
                  .beta1 = options_.betas.first,
                  .beta2 = options_.betas.second,
                  .eps = options_.eps,
                  .weight_decay = group.weight_decay,
                  .decoupled = decoupled_,
                  .step = state.step + 1},
                 operands);
}

AdamW::AdamW(const Tensors& params, const AdamWOptions& options)
    : Adam(params, {options.lr, options.betas, options.eps, options.weight_decay}) {
  decoupled_ = true;
}

SparseAdam::SparseAdam(const Tensors& params, const SparseAdamOptions& options)
    : Optimizer(params, options.lr), options_(options) {
  const ErrorScope scope("SparseAdam");
  check_at_least("eps", options.eps, 0);
  check_betas(options.betas);
}

Settings SparseAdam::settings() const {
  return {{"betas", std::vector{options_.betas.first, options_.betas.second}},
          {"eps", options_.eps}};
}

StateNames SparseAdam::state_names() const { return adam_moments(); }

void SparseAdam::update(const Tensor& param, State& state, const ParamGroup& group) {
  const ErrorScope scope("SparseAdam");
  if (group.weight_decay != 0) fail<ValueError>("has no weight decay. Use Adam or AdamW.");
  const Int step = state.step + 1;
  note_step_settings(param, {options_.betas.first, options_.betas.second, options_.eps});
  Operands operands(param, state, true);
  // Adam adds eps after correcting the second moment, and this rule before.
  take_adam_step({.lr = group.lr,
                  .beta1 = options_.betas.first,
                  .beta2 = options_.betas.second,
                  .eps = options_.eps / std::sqrt(1 - std::pow(options_.betas.second, step)),
                  .step = step},
                 operands);
}

Adagrad::Adagrad(const Tensors& params, const AdagradOptions& options)
    : Optimizer(params, options.lr, options.weight_decay), options_(options) {
  const ErrorScope scope("Adagrad");
  check_at_least("lr_decay", options.lr_decay, 0);
  check_at_least("initial_accumulator_value", options.initial_accumulator_value, 0);
  check_at_least("eps", options.eps, 0);
}

Settings Adagrad::settings() const {
  return {{"lr_decay", options_.lr_decay},
          {"initial_accumulator_value", options_.initial_accumulator_value},
          {"eps", options_.eps}};
}

StateNames Adagrad::state_names() const { return std::vector<std::string>{"sum"}; }

void Adagrad::update(const Tensor& param, State& state, const ParamGroup& group) {
  const ErrorScope scope("Adagrad");
  note_step_settings(param, {options_.lr_decay, options_.initial_accumulator_value, options_.eps});
  Operands operands(param, state, group.weight_decay == 0);
  const Array grad = operands.decayed_grad(group.weight_decay);
  const Array sum = operands.state("sum", options_.initial_accumulator_value);
  compute::binary_into(BinaryOp::Add, sum, grad * grad, sum);
  operands.descend(grad / (prim::unary(UnaryOp::Sqrt, sum) + options_.eps),
                   group.lr / (1 + static_cast<double>(state.step) * options_.lr_decay));
  operands.finish();
}

RMSprop::RMSprop(const Tensors& params, const RMSpropOptions& options)
    : Optimizer(params, options.lr, options.weight_decay), options_(options) {
  const ErrorScope scope("RMSprop");
  check_fraction("alpha", options.alpha);
  check_at_least("eps", options.eps, 0);
  check_at_least("momentum", options.momentum, 0);
}

Settings RMSprop::settings() const {
  return {{"alpha", options_.alpha},
          {"eps", options_.eps},
          {"momentum", options_.momentum},
          {"centered", options_.centered}};
}

StateNames RMSprop::state_names() const {
  std::vector<std::string> names{"square_avg"};
  if (options_.centered) names.emplace_back("grad_avg");
  if (options_.momentum > 0) names.emplace_back("momentum_buffer");
  return names;
}

void RMSprop::update(const Tensor& param, State& state, const ParamGroup& group) {
  const ErrorScope scope("RMSprop");
  Operands operands(param, state, false);
  const double alpha = options_.alpha;
  note_step_settings(param,
                     {alpha, options_.eps, options_.momentum, options_.centered ? 1.0 : 0.0});
  const Array grad = operands.decayed_grad(group.weight_decay);
  Array variance = operands.state("square_avg");
  decay_and_add(variance, alpha, grad * grad * (1 - alpha));
  if (options_.centered) {
    const Array mean = operands.state("grad_avg");
    decay_and_add(mean, alpha, grad * (1 - alpha));
    variance = prim::unary(UnaryOp::Relu, variance - mean * mean);
  }
  Array direction = grad / (prim::unary(UnaryOp::Sqrt, variance) + options_.eps);
  if (options_.momentum > 0) {
    const Array velocity = operands.state("momentum_buffer");
    decay_and_add(velocity, options_.momentum, direction);
    direction = velocity;
  }
  operands.descend(direction, group.lr);
  operands.finish();
}

}  // namespace sievegrad::optim
