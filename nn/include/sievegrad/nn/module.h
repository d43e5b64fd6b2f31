#pragma once

// Module, the base of all layers and models, and its hooks.

#include <sievegrad/kernels/generator.h>
#include <sievegrad/ops/autograd.h>

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sievegrad::detail {
struct ModuleHook;
struct ModuleAccess;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad::detail {

/// A layer whose only needed argument is a Shape also takes this. Without it `Layer({256})` would
/// be ambiguous, since the braces could also make a Layer for the copy constructor.
template <std::size_t rank>
using BracedSizes = std::int64_t[rank];

}  // namespace sievegrad::detail

namespace sievegrad::nn {

/// Tensors with their dotted names, in order.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
/// Tensors by their dotted names, as `state_dict` gives them.
using StateDict = std::map<std::string, Tensor>;

// A module's hooks see one tensor for each input or output of a call, which is undefined where an
// input was left out or has no gradient. A hook returns as many replacements, or `{}` for none.
/// Takes the inputs before `forward`, or the outputs' gradients in backward, and may replace them.
using PreHook = std::function<Tensors(const Tensors&)>;
/// May replace the outputs.
using ForwardHook = std::function<Tensors(const Tensors& inputs, const Tensors& outputs)>;
/// May replace the inputs' gradients.
using BackwardHook = std::function<Tensors(const Tensors& grad_input, const Tensors& grad_output)>;

/// A part of a model: named parameters, buffers and submodules. A copy shares all three.
/// To tie weights, register one tensor in two places.
class Module {
 public:
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;
  virtual ~Module() = default;

  /// Override this for a module of one input, or give yours a `forward` with other arguments.
  virtual Tensor forward(const Tensor& input);
  /// `forward`, with the hooks around it.
  Tensor operator()(const Tensor& input);

  /// Hooks run in the order in which they were registered. A copy of the module has those that were
  /// registered before it was made.
  HookHandle register_forward_pre_hook(PreHook hook, bool prepend = false);
  HookHandle register_forward_hook(ForwardHook hook, bool prepend = false);
  HookHandle register_full_backward_pre_hook(PreHook hook, bool prepend = false);
  HookHandle register_full_backward_hook(BackwardHook hook, bool prepend = false);
  /// Whether any hook is registered on this module.
  bool has_hooks() const;

  /// Makes a leaf require grad, and returns it.
  Tensor register_parameter(const std::string& name, const Tensor& parameter);
  /// For state that is saved and moved with the model, but not trained.
  Tensor register_buffer(const std::string& name, const Tensor& buffer);
  /// Adds a submodule, given by pointer or by value, and returns a pointer to it.
  template <std::derived_from<Module> Kind>
  std::shared_ptr<Kind> register_module(const std::string& name, std::shared_ptr<Kind> module) {
    add_child(name, module);
    return module;
  }
  template <std::derived_from<Module> Kind>
  std::shared_ptr<Kind> register_module(const std::string& name, Kind module) {
    return register_module(name, std::make_shared<Kind>(std::move(module)));
  }

  /// Those of the whole tree, with dotted names. A tied tensor comes once, under its first name.
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;
  Tensors parameters() const;
  /// Parameters and buffers, with a tied tensor under each of its names.
  NamedTensors every_tensor() const;
  /// These three take a dotted name, and throw if nothing of their kind has it. An empty one names
  /// this module.
  Module& get_submodule(std::string_view target);
  Tensor get_parameter(std::string_view target) const;
  Tensor get_buffer(std::string_view target) const;
  /// Without those of submodules, and with a tied tensor under each of its names.
  const NamedTensors& own_parameters() const { return parameters_; }
  /// This module's own parameters that may become sparse, for `sparsity::sparsify`.
  virtual Tensors prunable_weights() const { return {}; }
  /// The direct submodules, with their names.
  const std::vector<std::pair<std::string, std::shared_ptr<Module>>>& named_children() const {
    return children_;
  }

  /// Detached parameters and buffers, which share the model's memory, under each of their names.
  StateDict state_dict() const;
  /// Copies in values and patterns. Changes nothing unless names, shapes and layouts all match,
  /// and tied tensors have one value.
  void load_state_dict(const StateDict& state);
  /// Throws as `load_state_dict` would.
  void check_state_dict(const StateDict& state) const;

  /// Sets training or eval mode, here and in all submodules.
  virtual void train(bool mode = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// Clears the gradients of all parameters.
  void zero_grad();
  /// Moves every tensor in place, so that optimizers and other holders of the tensors follow.
  void to(Device device);
  /// Converts the floating tensors in place. This is all that a model needs to train in a half
  /// type: sums still run in float32. There is no loss scaling.
  void to(DType dtype);

 protected:
  /// Runs `body` with the hooks around it, for an `operator()` with other arguments.
  Tensors call_with_hooks(const Tensors& inputs,
                          const std::function<Tensors(const Tensors&)>& body) const;

  /// These two skip the tensors that are undefined. They promise that the module reads the others
  /// with `own_tensor` at every use, so these tensors may be parametrized.
  void register_parameters(const NamedTensors& parameters);
  void register_buffers(const NamedTensors& buffers);
  /// This module's parameter or buffer of that name, or what its parametrization computes now.
  /// Undefined if it has none.
  Tensor own_tensor(std::string_view name) const;

 private:
  friend struct detail::ModuleAccess;
  HookHandle add_hook(detail::ModuleHook hook, bool prepend);
  void add_child(const std::string& name, std::shared_ptr<Module> module);
  void check_new_name(const std::string& name) const;
  bool contains(const Module* module) const;
  void collect(NamedTensors Module::*kind, const std::string& prefix, NamedTensors& found) const;
  Tensor tensor_named(NamedTensors Module::*kind, std::string_view target) const;

  NamedTensors parameters_;
  NamedTensors buffers_;
  std::vector<std::pair<std::string, std::shared_ptr<Module>>> children_;
  std::vector<std::string> names_read_at_each_use_;
  std::vector<std::shared_ptr<detail::ModuleHook>> hooks_;
  bool training_ = true;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
