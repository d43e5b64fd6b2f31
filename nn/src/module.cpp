#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/nn/detail/loading.h>
#include <sievegrad/nn/module.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/sparse/detail/conversions.h>

#include <unordered_map>
#include <unordered_set>

#include "parametrized.h"

namespace sievegrad::detail {

bool hold_the_same(const Tensor& a, const Tensor& b) {
  if (a.is_same(b) || a.device().is_meta() || b.device().is_meta()) return true;
  if (a.is_masked() != b.is_masked()) return false;
  const Tensor other = b.to(a.device());
  if (a.is_masked()) {
    return equal(a.get_mask(), other.get_mask()) && hold_the_same(a.get_data(), other.get_data());
  }
  if (equal(a, other)) return true;
  // Integers have no NaN, and float64 would round large ones.
  return is_floating_point(a.dtype()) && allclose(a.to(float64), other.to(float64), {0, 0, true});
}

void check_loadable(const std::string& name, const Tensor& given, const Tensor& own) {
  if (given.shape() != own.shape() || given.layout() != own.layout()) {
    const bool lacks_pruning = given.shape() == own.shape() && !own.is_sparse();
    fail<ShapeError>(
        "'{}' is {} {} in the state, but {} {} in the model.{}", name, given.layout(),
        given.shape(), own.layout(), own.shape(),
        lacks_pruning
            ? " Call sparsity.sparsify on the model first, with that layout and any sparsity."
            : "");
  }
  if (own.device().is_meta() != given.device().is_meta()) {
    fail<DeviceError>(
        "'{}' is on {} in the state, but on {} in the model, and the meta device holds no values. "
        "Load a real state into a model on a real device.",
        name, given.device(), own.device());
  }
  if (!is_floating_point(own.dtype()) && given.dtype() != own.dtype() &&
      !hold_the_same(given, given.to(own.dtype()).to(given.dtype()))) {
    fail<DTypeError>("'{}' is {} in the model, which cannot hold the state's {} values.", name,
                     own.dtype(), given.dtype());
  }
}

Tensor laid_like(const Tensor& given, const Tensor& own) {
  if (given.shape() != own.shape() || given.device().is_meta() != own.device().is_meta()) {
    return given;
  }
  if (!own.is_sparse()) return given.detach().to_dense();
  const Tensor moved = zero_filled(given.detach().to(own.device()));
  return wrap(values_on(pattern_of(own), moved), pattern_of(own), mask_of(own));
}

}  // namespace sievegrad::detail

namespace sievegrad::nn {

using namespace detail;

namespace {

NamedTensors without_ties(NamedTensors tensors) {
  std::unordered_set<const TensorImpl*> seen;
  std::erase_if(tensors, [&](const auto& named) {
    return !seen.insert(TensorAccess::impl(named.second).get()).second;
  });
  return tensors;
}

}  // namespace

Tensor Module::forward(const Tensor& /*input*/) {
  fail<ValueError>("this module has no forward of one tensor. Override forward(const Tensor&).");
}

void Module::check_new_name(const std::string& name) const {
  const auto is_in = [&](const auto& list) {
    return std::any_of(list.begin(), list.end(),
                       [&](const auto& item) { return item.first == name; });
  };
  if (name.empty() || name.find('.') != std::string::npos) {
    fail<ValueError>("the name '{}' must not be empty or hold a dot.", name);
  }
  if (is_in(parameters_) || is_in(buffers_) || is_in(children_) ||
      parametrization_of(*this, name) != nullptr) {
    fail<ValueError>("the name '{}' is already taken in this module.", name);
  }
}

Tensor Module::register_parameter(const std::string& name, const Tensor& parameter) {
  const ErrorScope scope("register_parameter");
  check_new_name(name);
  if (!parameter.is_leaf()) {
    fail<AutogradError>("'{}' is the result of an operation, not a leaf. Call detach() first.",
                        name);
  }
  return parameters_.emplace_back(name, parameter.requires_grad_()).second;
}

Tensor Module::register_buffer(const std::string& name, const Tensor& buffer) {
  const ErrorScope scope("register_buffer");
  check_new_name(name);
  // A buffer is the module's own, even a copy that stands for a view, so that loading can write it.
  auto& originals = raw_values(buffer).storage().originals;
  if (!originals.empty()) originals.clear();
  return buffers_.emplace_back(name, buffer).second;
}

void Module::register_parameters(const NamedTensors& parameters) {
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.defined()) continue;
    register_parameter(name, parameter);
    names_read_at_each_use_.push_back(name);
  }
}

void Module::register_buffers(const NamedTensors& buffers) {
  for (const auto& [name, buffer] : buffers) {
    if (!buffer.defined()) continue;
    register_buffer(name, buffer);
    names_read_at_each_use_.push_back(name);
  }
}

Tensor Module::own_tensor(std::string_view name) const {
  for (const NamedTensors* tensors : {&parameters_, &buffers_}) {
    for (const auto& named : *tensors) {
      if (named.first == name) return named.second;
    }
  }
  const utils::parametrize::ParametrizationList* steps = parametrization_of(*this, name);
  return steps != nullptr ? steps->value() : Tensor();
}

bool Module::contains(const Module* module) const {
  return module == this || std::any_of(children_.begin(), children_.end(), [&](const auto& child) {
           return child.second->contains(module);
         });
}

void Module::add_child(const std::string& name, std::shared_ptr<Module> module) {
  const ErrorScope scope("register_module");
  check_new_name(name);
  if (!module) fail<ValueError>("the module '{}' is null.", name);
  if (module->contains(this)) fail<ValueError>("'{}' would make this module contain itself.", name);
  children_.emplace_back(name, std::move(module));
}

void Module::collect(NamedTensors Module::*kind, const std::string& prefix,
                     NamedTensors& found) const {
  for (const auto& [name, tensor] : this->*kind) found.emplace_back(prefix + name, tensor);
  for (const auto& [name, child] : children_) child->collect(kind, prefix + name + ".", found);
}

NamedTensors Module::every_tensor() const {
  NamedTensors found;
  collect(&Module::parameters_, "", found);
  collect(&Module::buffers_, "", found);
  return found;
}

Module& Module::get_submodule(std::string_view target) {
  if (target.empty()) return *this;
  const std::string_view first = target.substr(0, target.find('.'));
  target.remove_prefix(std::min(first.size() + 1, target.size()));
  for (const auto& [name, child] : children_) {
    if (name == first) return child->get_submodule(target);
  }
  fail<ValueError>("get_submodule: there is no module '{}' on that path.", first);
}

Tensor Module::tensor_named(NamedTensors Module::*kind, std::string_view target) const {
  NamedTensors found;
  collect(kind, "", found);
  for (const auto& [name, tensor] : found) {
    if (name == target) return tensor;
  }
  fail<ValueError>("the model has no {} '{}'.", kind == &Module::buffers_ ? "buffer" : "parameter",
                   target);
}

Tensor Module::get_parameter(std::string_view target) const {
  return tensor_named(&Module::parameters_, target);
}

Tensor Module::get_buffer(std::string_view target) const {
  return tensor_named(&Module::buffers_, target);
}

NamedTensors Module::named_parameters() const {
  NamedTensors found;
  collect(&Module::parameters_, "", found);
  return without_ties(std::move(found));
}

NamedTensors Module::named_buffers() const {
  NamedTensors found;
  collect(&Module::buffers_, "", found);
  return without_ties(std::move(found));
}

Tensors Module::parameters() const {
  Tensors found;
  for (const auto& named : named_parameters()) found.push_back(named.second);
  return found;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, tensor] : every_tensor()) state.emplace(name, tensor.detach());
  return state;
}

void Module::check_state_dict(const StateDict& state) const {
  const ErrorScope scope("check_state_dict");
  const StateDict own = state_dict();
  for (const auto& entry : state) {
    if (!own.contains(entry.first)) fail<ValueError>("the model has no tensor '{}'.", entry.first);
  }
  const NoGradGuard no_grad;
  std::unordered_map<const TensorImpl*, std::string> first_names;
  const NamedTensors all = every_tensor();
  for (const auto& [name, tensor] : StateDict(all.begin(), all.end())) {
    if (!state.contains(name)) fail<ValueError>("the state has no tensor '{}'.", name);
    check_loadable(name, state.at(name), tensor);
    if (!tensor.is_leaf()) {
      fail<AutogradError>(
          "the model's '{}' is the result of an operation. Register a detach() of it.", name);
    }
    const std::string& first =
        first_names.emplace(TensorAccess::impl(tensor).get(), name).first->second;
    if (!hold_the_same(state.at(first), state.at(name))) {
      fail<ValueError>(
          "'{}' and '{}' are tied in the model, but differ in the state. Untie them, or give both "
          "one value.",
          first, name);
    }
  }
}

void Module::load_state_dict(const StateDict& state) {
  const ErrorScope scope("load_state_dict");
  check_state_dict(state);
  const NoGradGuard no_grad;
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const auto& [name, tensor] : without_ties(every_tensor())) {
    copies.emplace_back(tensor, state.at(name).to(tensor.device()).to(tensor.dtype()).clone());
  }
  for (const auto& [tensor, copy] : copies) tensor.set_data(copy);
}

void Module::train(bool mode) {
  training_ = mode;
  for (const auto& child : children_) child.second->train(mode);
}

void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

namespace {

template <class Target>
void convert(const Tensor& tensor, Target target) {
  const Tensor gradient = tensor.grad();
  tensor.set_data(tensor.detach().to(target));
  if (gradient.defined()) tensor.set_grad(gradient.detach().to(target));
}

}  // namespace

void Module::to(Device device) {
  for (const auto& [name, tensor] : every_tensor()) {
    if (tensor.device() != device) convert(tensor, device);
  }
}

void Module::to(DType dtype) {
  if (!is_floating_point(dtype))
    fail<DTypeError>("to: a model's dtype must be floating, not {}.", dtype);
  for (const auto& [name, tensor] : every_tensor()) {
    if (is_floating_point(tensor.dtype()) && tensor.dtype() != dtype) {
      convert(tensor, dtype);
    }
  }
}

}  // namespace sievegrad::nn
