#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/distributed/detail/replicas.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/compute_optimizer.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/optim/detail/steps.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/product_observer.h>

#include <array>
#include <set>

namespace sievegrad::detail {
namespace {

const void* identity(const Tensor& x) { return TensorAccess::impl(x).get(); }

/// Moves tensors onto a parameter's pattern. Those on the same old pattern share one index map.
class Carrier {
 public:
  explicit Carrier(const Tensor& param) : param_(unmasked(param)), target_(pattern_of(param)) {}

  /// Entries that `x` lacks get `fresh`.
  Tensor operator()(const Tensor& x, Scalar fresh) {
    if (pattern_of(x) == target_) return x.to(param_.device());
    const Tensor local = x.to(param_.device());
    if (!x.is_sparse() || !param_.is_sparse()) return wrap(values_on(target_, local), target_);
    const bool by_cells = same_cells(pattern_of(x).form(), target_.form());
    if (pattern_of(x) != source_) {
      source_ = pattern_of(x);
      sources_ = (by_cells ? cells_in : entries_in)(pattern_of(local), target_).sources();
    }
    const Array kept = compute::gather(values_of(by_cells ? local : local.flat_values()), sources_);
    const Array is_new = compute::reshape(compute::compare(CompareOp::Less, sources_, 0),
                                          joined(kept.size(0), padded({}, kept.rank() - 1)));
    return param_.with_values(wrap(compute::where(is_new.broadcast(kept.shape()), fresh, kept)));
  }

  bool grew() const {
    return sources_.defined() && compute::count(compute::compare(CompareOp::Less, sources_, 0)) > 0;
  }

 private:
  Tensor param_;
  const Pattern& target_;
  Pattern source_;
  Array sources_;
};

void step_parameter(const Tensor& param, optim::State& state, const optim::ParamGroup& group,
                    const Update& update) {
  update_observers(param);
  note_step_settings(param,
                     std::array{group.lr, group.weight_decay, static_cast<double>(state.step)});
  carry_state(state, param);
  update(param, state, group);
  ++state.step;
}

}  // namespace

void check_group(const optim::ParamGroup& group) {
  const ErrorScope scope("optimizer");
  check_at_least("lr", group.lr, 0);
  check_at_least("weight_decay", group.weight_decay, 0);
}

void check_new_parameters(const Tensors& params, const Tensors& held) {
  const ErrorScope scope("optimizer");
  std::set<const void*> seen;
  for (const Tensor& param : held) seen.insert(identity(param));
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (!params[i].is_leaf()) {
      fail<ValueError>("parameter {} is the result of an operation, not a leaf. Detach it.", i);
    }
    if (!seen.insert(identity(params[i])).second) {
      fail<ValueError>("parameter {} was given twice, and would be updated twice.", i);
    }
  }
}

void refuse_tangents(const Tensor& param) {
  if (!is_any_level_open() || !param.grad().defined()) return;
  if (has_tangent(raw_values(param), raw_values(param.grad()))) {
    fail<AutogradError>(
        "forward mode cannot follow an optimizer. Write the update with tensors, as in "
        "p = p - lr * grad.");
  }
}

void step_group(const optim::ParamGroup& group, std::span<optim::State* const> states,
                const Update& update, bool is_built_in) {
  const NoGradGuard no_grad;
  check_group(group);
  for (const Tensor& param : group.params) {
    refuse_tangents(param);
    if (!compute::defers_checks(param.device())) continue;
    const ErrorScope scope("step");
    if (const Tensor grad = param.grad(); grad.defined())
      compute::refuse_spoiled_gradient(raw_values(grad));
  }
  std::optional<compute::StepQueue> queue;
  if (is_built_in) queue.emplace();
  try {
    for (std::size_t i = 0; i < group.params.size(); ++i) {
      if (group.params[i].grad().defined())
        step_parameter(group.params[i], *states[i], group, update);
    }
  } catch (...) {
    if (queue) queue->flush();
    throw;
  }
  if (queue) queue->flush();
}

}  // namespace sievegrad::detail

namespace sievegrad::optim {

using namespace detail;

void carry_state(State& state, const Tensor& param) {
  const ErrorScope scope("carry_state");
  const NoGradGuard no_grad;
  Carrier carry(param);
  Tensor earlier;
  for (auto& [name, tensor] : state.tensors) {
    if (tensor.shape() != param.shape()) {
      fail<ShapeError>("the state '{}' has shape {}, but its parameter has {}. Clear the state.",
                       name, tensor.shape(), param.shape());
    }
    earlier = tensor;
    tensor = carry(tensor, 0);
    if (is_floating_point(tensor.dtype())) {
      tensor = tensor.to(accumulation_dtype(param.dtype()));
    }
  }
  if (!state.growth_step.defined() && carry.grew()) {
    state.growth_step = zeros_like(earlier, {.dtype = int32});
  }
  if (state.growth_step.defined()) {
    check_same_shape(state.growth_step, param);
    state.growth_step = carry(state.growth_step.to(int32), state.step);
  }
}

Optimizer::Optimizer(const Tensors& params, double lr, double weight_decay)
    : lr_(lr), weight_decay_(weight_decay) {
  add_param_group(params);
}

void Optimizer::add_param_group(const Tensors& params, const GroupOptions& options) {
  ParamGroup group{params, options.lr.value_or(lr_), options.weight_decay.value_or(weight_decay_)};
  check_group(group);
  if (params.empty()) {
    fail<ValueError>("the optimizer received no parameters. Register them in the model.");
  }
  Tensors held;
  for (const auto& entry : entries_) held.push_back(entry.second.param);
  check_new_parameters(params, held);
  for (const Tensor& param : params) entries_[identity(param)].param = param;
  groups_.push_back(std::move(group));
}

State& Optimizer::state(const Tensor& param) {
  const auto found = entries_.find(identity(param));
  if (found == entries_.end()) {
    fail<ValueError>("this tensor is not one of the optimizer's. Add it with add_param_group.");
  }
  return found->second.state;
}

void Optimizer::step() {
  // A subclass's update may read a parameter right after its base has stepped it.
  const std::type_info& type = typeid(*this);
  const bool is_built_in = type == typeid(SGD) || type == typeid(Adam) || type == typeid(AdamW);
  for (const ParamGroup& group : groups_) {
    std::vector<State*> states(group.params.size());
    std::ranges::transform(group.params, states.begin(),
                           [&](const Tensor& x) { return &state(x); });
    step_group(group, states, std::bind_front(&Optimizer::update, this), is_built_in);
  }
}

void Optimizer::set_momentum(double /*momentum*/) {
  fail<ValueError>("this optimizer has no momentum to set. Override set_momentum.");
}

void Optimizer::zero_grad() {
  for (const auto& entry : entries_) entry.second.param.set_grad({});
}

void Optimizer::follow_patterns() {
  for (auto& entry : entries_) carry_state(entry.second.state, entry.second.param);
}

}  // namespace sievegrad::optim
