#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/autograd.h>
#include <sievegrad/ops/detail/enter.h>

namespace sievegrad::detail {

/// One call of a user-defined function.
class FunctionNode final : public Node {
 public:
  explicit FunctionNode(const autograd::Function& function)
      : name_(function.name), backward_(function.backward) {}

  static Tensors call(const autograd::Function& function, const Tensors& inputs) {
    autograd::Context context;
    std::vector<std::uint64_t> versions;
    for (const Tensor& input : inputs) {
      context.needs_.push_back(is_differentiated(raw_values(input)));
      versions.push_back(raw_values(input).storage().version);
    }
    const Tensors results = [&] {
      const NoGradGuard no_grad;
      const ErrorScope users_code("");
      return function.forward(context, inputs);
    }();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (context.needs_[i] && raw_values(inputs[i]).storage().version != versions[i]) {
        fail<AutogradError>("forward wrote to input {}, which requires grad. Write to a clone().",
                            i);
      }
    }
    Tensors outputs;
    for (const Tensor& result : results) outputs.push_back(separated(result, inputs, outputs));
    if (std::count(context.needs_.begin(), context.needs_.end(), true) > 0) {
      make_node<FunctionNode>(function)->record(context, inputs, results, outputs);
    }
    return outputs;
  }

  std::string_view name() const override { return name_; }

  void check() const override {
    const std::lock_guard lock(mutex_);
    for (const Kept& kept : saved_) kept.values.check(*this);
  }

  void for_each_held_edge(const std::function<void(const Edge&)>& visit) const override {
    Node::for_each_held_edge(visit);
    for (const Kept& kept : saved_) visit(kept.origin);
  }

  void release() override {
    const std::lock_guard lock(mutex_);
    for (Kept& kept : saved_) kept.values.release();
  }

  Grads backward(Grads& output_grads, const Needs& needs) override {
    autograd::Context context;
    context.saved_ = restore();
    context.needs_ = needs;
    context.state = state_;
    Tensors grads;
    for (std::size_t i = 0; i < output_types_.size(); ++i) {
      const TensorType& type = output_types_[i];
      const Array& given = output_grads[i].values;
      // The user's code may write to these, and an incoming gradient may be another node's too.
      grads.push_back(type.holding(!given.defined()       ? zeros(type)
                                   : may_overwrite(given) ? given
                                                          : prim::clone(given)));
    }
    const Tensors results = [&] {
      const ErrorScope users_code("");
      return backward_(context, grads);
    }();
    return projected(results, needs);
  }

 private:
  static Array zeros(const TensorType& type) {
    const Shape shape = type.pattern.is_sparse() ? type.pattern.values_shape() : type.shape;
    return compute::zeros(shape, type.dtype, type.device);
  }

  struct Kept {
    SavedArray values;
    std::optional<TensorType> type;  ///< Unset for an undefined tensor.
    Edge origin;
    Int output = -1;  ///< Set in place of `origin` for an output, which must not own this node.
  };

  /// A result outside the graph, copied if a write to it would reach an input or another output.
  static Tensor separated(const Tensor& result, const Tensors& inputs, const Tensors& outputs) {
    const Array& values = raw_values(result);
    const auto shares = [&](const Tensor& x) {
      return &raw_values(x).storage() == &values.storage();
    };
    if (std::ranges::none_of(inputs, shares) && std::ranges::none_of(outputs, shares)) {
      return wrap_like(values.alias(), result);
    }
    const Array copy = compute::clone(values);
    mark_as_copy(copy, values);
    return wrap_like(copy, result);
  }

  void record(autograd::Context& context, const Tensors& arguments, const Tensors& results,
              const Tensors& outputs) {
    state_ = std::move(context.state);
    for (const Tensor& argument : arguments) {
      inputs.push_back(edge_of(raw_values(argument)));
      input_types_.emplace_back(argument);
    }
    for (const Tensor& x : context.saved_) {
      if (!x.defined()) {
        saved_.emplace_back();
        continue;
      }
      Kept kept{SavedArray(raw_values(x)), x, edge_of(raw_values(x))};
      for (Int i = 0; i < std::ssize(results) && !kept.origin.node; ++i) {
        if (results[i].is_same(x) && is_differentiable(x.dtype())) kept.output = i;
      }
      saved_.push_back(std::move(kept));
    }
    output_count = std::ssize(outputs);
    for (Int i = 0; i < output_count; ++i) {
      output_types_.emplace_back(outputs[i]);
      if (is_differentiable(outputs[i].dtype())) {
        raw_values(outputs[i]).history().edge = {shared_from_this(), i};
      }
    }
  }

  Tensors restore() {
    const std::lock_guard lock(mutex_);
    Tensors tensors;
    for (const Kept& kept : saved_) {
      kept.values.check(*this);
      const Array values = kept.values.restore(
          kept.output < 0 ? kept.origin : Edge{shared_from_this(), kept.output});
      tensors.push_back(kept.type ? kept.type->holding(values) : Tensor());
    }
    return tensors;
  }

  Grads projected(const Tensors& results, const Needs& needs) const {
    if (results.size() != inputs.size()) {
      fail<AutogradError>(
          "the backward of {} returned {} gradients for {} inputs. Return an undefined tensor for "
          "an input without one.",
          name_, results.size(), inputs.size());
    }
    Grads grads(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!needs[i] || !results[i].defined()) continue;
      grads[i] = project_gradient(results[i], input_types_[i],
                                  fmt::format("the gradient that {} gave input {}", name_, i));
    }
    return grads;
  }

  std::string name_;
  decltype(autograd::Function::backward) backward_;
  std::any state_;
  std::vector<Kept> saved_;
  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
};

}  // namespace sievegrad::detail

namespace sievegrad {

Tensors autograd::Function::operator()(const Tensors& inputs) const {
  const detail::ErrorScope scope(name);
  if (detail::Tracer* tracer = detail::active_tracer()) {
    tracer->refuse(name +
                   ": a program cannot record a user-defined Function. Write it with built-in "
                   "operations, or apply it outside the exported function.");
  }
  if (!forward || !backward) detail::fail<ValueError>("needs both a forward and a backward.");
  return detail::FunctionNode::call(*this, inputs);
}

}  // namespace sievegrad
