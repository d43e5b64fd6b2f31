#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/tangents.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/autograd.h>
#include <sievegrad/ops/detail/enter.h>

namespace sievegrad::detail {

/// One call of a user-defined function, without its tensors. It calls the user's rules, and turns
/// arrays into tensors for them and back.
class FunctionCall {
 public:
  static Tensors run(const autograd::Function& function, const Tensors& inputs);

  const std::string& name() const { return function_.name; }
  bool has_jvp() const { return static_cast<bool>(function_.jvp); }

  Grads vjp(const Grads& dy, const Needs& needs, std::span<const Array> saved) const {
    Tensors grads;
    for (std::size_t k = 0; k < output_types_.size(); ++k) {
      grads.push_back(handed_over(dy[k].values, output_types_[k]));
    }
    const Tensors results = call(function_.backward, needs, saved, grads);
    if (results.size() != input_types_.size()) {
      fail<AutogradError>(
          "the backward of {} returned {} gradients for {} inputs. Return an undefined tensor for "
          "an input without one.",
          name(), results.size(), input_types_.size());
    }
    Grads projected(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!needs[i] || !results[i].defined()) continue;
      projected[i] = project_gradient(results[i], input_types_[i],
                                      fmt::format("the gradient that {} gave input {}", name(), i));
      if (loses_tangent(dy, projected[i].values)) {
        fail<AutogradError>(
            "the backward of {} is not differentiable, so it has no second derivatives. Write it "
            "with tensors' operations, and without detach() or no-grad mode.",
            name());
      }
    }
    return projected;
  }

  Arrays jvp(const Arrays& tangents, std::span<const Array> saved) const {
    Tensors given;
    Needs needs;
    for (std::size_t i = 0; i < input_types_.size(); ++i) {
      given.push_back(handed_over(tangents[i], input_types_[i]));
      needs.push_back(tangents[i].defined());
    }
    const Tensors results = call(function_.jvp, needs, saved, given);
    if (results.size() != output_types_.size()) {
      fail<AutogradError>(
          "its jvp returned {} tangents for {} outputs. Return an undefined tensor for an output "
          "without one.",
          results.size(), output_types_.size());
    }
    Arrays projected(results.size());
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (!results[k].defined() || !is_differentiable(output_types_[k].dtype)) continue;
      projected[k] = project_gradient(results[k], output_types_[k],
                                      fmt::format("the tangent that its jvp gave output {}", k));
    }
    return projected;
  }

 private:
  FunctionCall(const autograd::Function& function, autograd::Context& context,
               const Tensors& inputs, const Tensors& outputs)
      : function_{function.name, {}, function.backward, function.jvp},
        state_(std::move(context.state)),
        input_types_(inputs.begin(), inputs.end()),
        output_types_(outputs.begin(), outputs.end()) {
    for (const Tensor& x : context.saved_) {
      saved_types_.push_back(x.defined() ? std::optional<TensorType>(x) : std::nullopt);
    }
  }

  /// A gradient is linear in the outputs' gradients, so where all of those that it can come from
  /// have tangents, it has one too, or is zero.
  static bool loses_tangent(const Grads& dy, const Array& gradient) {
    const auto is_covered = [](const Gradient& g) {
      return !g.values.defined() || has_tangent(g.values);
    };
    return is_any_level_open() && !has_tangent(gradient) && std::ranges::all_of(dy, is_covered) &&
           compute::count(compute::cast(gradient, boolean)).value_or(0) > 0;
  }

  /// The user's code may write to what it gets, and a gradient or a tangent may be another's too.
  static Tensor handed_over(const Array& given, const TensorType& type) {
    if (given.defined()) return type.holding(may_overwrite(given) ? given : prim::clone(given));
    const Shape shape = type.pattern.is_sparse() ? type.pattern.values_shape() : type.shape;
    return type.holding(compute::zeros(shape, type.dtype, type.device));
  }

  Tensors call(const decltype(autograd::Function::backward)& rule, const Needs& needs,
               std::span<const Array> saved, const Tensors& given) const {
    autograd::Context context;
    for (std::size_t i = 0; i < saved.size(); ++i) {
      const std::optional<TensorType>& type = saved_types_[i];
      context.saved_.push_back(type ? type->holding(saved[i]) : Tensor());
    }
    context.needs_ = needs;
    context.state = state_;
    const WithoutAutocast as_in_backward;
    const ErrorScope users_code("");
    return rule(context, given);
  }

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

  autograd::Function function_;
  std::any state_;
  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
  std::vector<std::optional<TensorType>> saved_types_;  ///< Unset for an undefined tensor.
};

namespace {

class FunctionApplication final : public Application {
 public:
  explicit FunctionApplication(const FunctionCall& call) : call_(call) {}

  std::string_view name() const override { return call_.name(); }
  Grads vjp(const Grads& dy, const Needs& needs, std::span<const Array> arrays) const override {
    return call_.vjp(dy, needs, arrays);
  }
  Arrays jvp(const Arrays& tangents, const Shape& batch) const override {
    return call_.has_jvp() && batch.empty() ? call_.jvp(tangents, saved) : Arrays();
  }
  bool derives_from_users_rule() const override { return !call_.has_jvp(); }

 private:
  const FunctionCall& call_;
};

class FunctionNode final : public Node {
 public:
  FunctionNode(FunctionCall call, const Arrays& arguments, const Arrays& outputs)
      : call_(std::move(call)) {
    for (const Array& argument : arguments) inputs.push_back(edge_of(argument));
    output_count = std::ssize(outputs);
  }

  void save(const Arrays& arrays, const Arrays& outputs) {
    for (const Array& x : arrays) {
      Kept& kept = saved_.emplace_back();
      if (!x.defined()) continue;
      kept.values.keep(x);
      const auto output = std::ranges::find(outputs, x.impl(), &Array::impl);
      if (output != outputs.end() && requires_grad(x)) {
        kept.output = output - outputs.begin();
      } else {
        kept.origin = edge_of(x);
      }
    }
  }

  std::string_view name() const override { return call_.name(); }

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
    return call_.vjp(output_grads, needs, restore());
  }

 private:
  struct Kept {
    SavedArray values;
    Edge origin;
    Int output = -1;  ///< Set in place of `origin` for an output, which must not own this node.
  };

  Arrays restore() {
    std::unique_lock lock(mutex_);
    Arrays arrays;
    for (const Kept& kept : saved_) {
      kept.values.recompute(&lock);
      kept.values.check(*this);
      arrays.push_back(kept.values.restore(
          kept.output < 0 ? kept.origin : Edge{shared_from_this(), kept.output}));
    }
    return arrays;
  }

  FunctionCall call_;
  std::vector<Kept> saved_;
};

Arrays raw_values_of(const Tensors& tensors) {
  Arrays arrays;
  for (const Tensor& x : tensors) arrays.push_back(x.defined() ? raw_values(x) : Array());
  return arrays;
}

/// Puts the outputs into the graph, and gives them their tangents.
void differentiate_call(const FunctionCall& call, const Arrays& inputs, const Arrays& outputs,
                        const Arrays& saved) {
  std::shared_ptr<FunctionNode> node;
  if (std::ranges::any_of(inputs, is_recorded<Array>)) {
    node = make_node<FunctionNode>(call, inputs, outputs);
    for (Int k = 0; k < node->output_count; ++k) {
      if (is_differentiable(outputs[k].dtype())) outputs[k].history().edge = {node, k};
    }
  }
  if (std::ranges::any_of(inputs, has_tangent<Array>)) {
    FunctionApplication application(call);
    application.inputs = inputs;
    application.outputs = outputs;
    application.saved = saved;
    push_tangents(application);
  }
  if (node) node->save(saved, outputs);
}

}  // namespace

Tensors FunctionCall::run(const autograd::Function& function, const Tensors& inputs) {
  autograd::Context context;
  std::vector<std::uint64_t> versions;
  for (const Tensor& input : inputs) {
    context.needs_.push_back(is_differentiated(raw_values(input)));
    versions.push_back(raw_values(input).storage().version);
  }
  const Tensors results = [&] {
    const WithoutDerivatives outside_the_graph;
    const ErrorScope users_code("");
    return function.forward(context, inputs);
  }();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (context.needs_[i] && raw_values(inputs[i]).storage().version != versions[i]) {
      fail<AutogradError>("forward wrote to input {}, which requires grad. Write to a clone().", i);
    }
  }
  Tensors outputs;
  for (const Tensor& result : results) outputs.push_back(separated(result, inputs, outputs));
  if (outputs.empty() || std::count(context.needs_.begin(), context.needs_.end(), true) == 0) {
    return outputs;
  }
  // A saved result stands for its output, unless it has derivatives of its own.
  Arrays saved = raw_values_of(context.saved_);
  for (std::size_t i = 0; i < saved.size(); ++i) {
    if (!saved[i].defined() || requires_grad(saved[i]) || has_tangent(saved[i])) continue;
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (results[k].is_same(context.saved_[i])) saved[i] = raw_values(outputs[k]);
    }
  }
  differentiate_call({function, context, inputs, outputs}, raw_values_of(inputs),
                     raw_values_of(outputs), saved);
  return outputs;
}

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
  return detail::FunctionCall::run(*this, inputs);
}

}  // namespace sievegrad
