#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/fail.h>

#include <algorithm>

#include "parametrized.h"

namespace sievegrad::detail {

using nn::utils::parametrize::Parametrization;
using nn::utils::parametrize::ParametrizationList;

namespace {

/// The child that holds a ParametrizationList under the name of each computed tensor.
constexpr const char* lists_name = "parametrizations";

const nn::Module* lists_of(const nn::Module& module) {
  for (const auto& [name, child] : module.named_children()) {
    if (name == lists_name) return child.get();
  }
  return nullptr;
}

Tensor run_step(nn::Module& step, const Tensors& inputs) {
  auto* parametrization = dynamic_cast<Parametrization*>(&step);
  return parametrization != nullptr ? (*parametrization)(inputs) : step(inputs[0]);
}

/// The tensors from which `step` computes `value`. A step without an inverse keeps it.
Tensors originals_for(nn::Module& step, const Tensor& value) {
  const NoGradGuard no_grad;
  auto* parametrization = dynamic_cast<Parametrization*>(&step);
  Tensors originals =
      parametrization != nullptr ? parametrization->right_inverse(value) : Tensors{value};
  if (originals.empty() || !std::ranges::all_of(originals, &Tensor::defined))
    fail<ValueError>("right_inverse must return at least one tensor, and no undefined one.");
  return originals;
}

void check_keeps_type(nn::Module& step, const Tensors& inputs, const Tensor& tensor) {
  const NoGradGuard no_grad;
  const Tensor result = run_step(step, inputs);
  if (result.shape() != tensor.shape() || result.dtype() != tensor.dtype()) {
    fail<ValueError>("the parametrization turns {} {} into {} {}. Set unsafe if that is meant.",
                     tensor.dtype(), tensor.shape(), result.dtype(), result.shape());
  }
}

void erase_named(auto& items, std::string_view name) {
  std::erase_if(items, [&](const auto& item) { return item.first == name; });
}

}  // namespace

/// Moves tensors between a module and its lists. Copies of a module share its children, so a list
/// or their dictionary is replaced and never changed.
struct ModuleAccess {
  static void parametrize(nn::Module& module, const std::string& name,
                          const std::shared_ptr<nn::Module>& step, bool unsafe) {
    const Tensor tensor = module.own_tensor(name);
    if (!tensor.defined()) fail<ValueError>("the module has no parameter or buffer '{}'.", name);
    if (!step) fail<ValueError>("the parametrization is null.");
    if (std::ranges::count(module.names_read_at_each_use_, name) == 0) {
      fail<ValueError>(
          "the module may keep '{}' in a member, and would not see it computed. Add it with "
          "register_parameters or register_buffers, and read it with own_tensor at each use.",
          name);
    }
    step->train(module.is_training());
    const ParametrizationList* earlier = parametrization_of(module, name);
    const Tensors inputs = earlier != nullptr ? Tensors{tensor} : originals_for(*step, tensor);
    if (!unsafe) check_keeps_type(*step, inputs, tensor);
    ParametrizationList list = earlier != nullptr ? *earlier : take(module, name, inputs);
    const auto* known = dynamic_cast<const Parametrization*>(step.get());
    list.is_prunable_ = list.is_prunable_ && known != nullptr && known->keeps_pattern();
    list.append(step);
    list.train(module.is_training());
    replace_list(module, name, std::make_shared<ParametrizationList>(std::move(list)));
  }

  static void restore(nn::Module& module, const std::string& name, bool leave_parametrized) {
    const ParametrizationList* list = parametrization_of(module, name);
    if (list == nullptr) fail<ValueError>("the module's '{}' is not parametrized.", name);
    const Tensors originals = list->originals();
    if (originals.size() > 1 && !leave_parametrized)
      fail<ValueError>("'{}' is computed from several tensors, so it has no original value.", name);
    Tensor tensor = originals[0];
    if (originals.size() > 1) {
      tensor = list->value().detach().requires_grad_(tensor.requires_grad());
    } else if (leave_parametrized) {
      tensor.set_data(list->value().detach());
    }
    (list->own_parameters().empty() ? module.buffers_ : module.parameters_)
        .emplace_back(name, tensor);
    replace_list(module, name, nullptr);
  }

 private:
  /// Takes the tensor out of the module, and gives a list without steps that holds its `originals`.
  static ParametrizationList take(nn::Module& module, const std::string& name,
                                  const Tensors& originals) {
    const Tensor tensor = module.own_tensor(name);
    const bool is_parameter = std::ranges::any_of(
        module.parameters_, [&](const auto& named) { return named.first == name; });
    ParametrizationList list;
    list.is_prunable_ = std::ranges::any_of(module.prunable_weights(),
                                            [&](const Tensor& x) { return x.is_same(tensor); });
    nn::NamedTensors& held = is_parameter ? list.parameters_ : list.buffers_;
    if (originals.size() == 1) {
      // It stays the same tensor, which an optimizer may already have.
      if (!originals[0].is_same(tensor)) tensor.set_data(originals[0].detach());
      held.emplace_back("original", tensor);
    } else {
      for (const Tensor& x : originals) {
        held.emplace_back(fmt::format("original{}", held.size()),
                          x.detach().requires_grad_(tensor.requires_grad()));
      }
    }
    for (const auto& named : held) list.original_names_.push_back(named.first);
    erase_named(is_parameter ? module.parameters_ : module.buffers_, name);
    return list;
  }

  /// A null `list` removes the one of that name.
  static void replace_list(nn::Module& module, const std::string& name,
                           const std::shared_ptr<nn::Module>& list) {
    const auto lists = std::make_shared<nn::ModuleDict>();
    lists->training_ = module.training_;
    if (const nn::Module* old = lists_of(module)) lists->children_ = old->children_;
    erase_named(lists->children_, name);
    if (list) lists->children_.emplace_back(name, list);
    erase_named(module.children_, lists_name);
    if (lists->size() > 0) module.children_.emplace_back(lists_name, lists);
  }
};

ParametrizationList* parametrization_of(const nn::Module& module, std::string_view name) {
  const nn::Module* lists = lists_of(module);
  if (lists == nullptr) return nullptr;
  for (const auto& [computed, list] : lists->named_children()) {
    if (computed == name) return dynamic_cast<ParametrizationList*>(list.get());
  }
  return nullptr;
}

void check_resettable(const nn::Module& module) {
  if (nn::utils::parametrize::is_parametrized(module)) {
    fail<ValueError>(
        "reset_parameters: the layer computes a tensor, so values drawn into it would be lost. "
        "Call remove_parametrizations first.");
  }
}

}  // namespace sievegrad::detail

namespace sievegrad::nn::utils::parametrize {

using namespace detail;

Tensor Parametrization::operator()(const Tensors& originals) {
  return call_with_hooks(originals, [&](const Tensors& in) { return Tensors{compute(in)}; })[0];
}

Tensors ParametrizationList::originals() const {
  Tensors tensors;
  for (const std::string& name : original_names_) tensors.push_back(own_tensor(name));
  return tensors;
}

Tensor ParametrizationList::value() const {
  Tensors tensors = originals();
  for (const auto& [name, step] : named_children()) tensors = {run_step(*step, tensors)};
  return tensors[0];
}

Tensors ParametrizationList::prunable_weights() const {
  return is_prunable_ ? Tensors{originals().back()} : Tensors();
}

bool is_parametrized(const Module& module, std::string_view tensor_name) {
  if (tensor_name.empty()) return lists_of(module) != nullptr;
  return parametrization_of(module, tensor_name) != nullptr;
}

void register_parametrization(Module& module, const std::string& tensor_name,
                              const AnyModule& parametrization, bool unsafe) {
  const ErrorScope scope("register_parametrization");
  ModuleAccess::parametrize(module, tensor_name, parametrization.module, unsafe);
}

void remove_parametrizations(Module& module, const std::string& tensor_name,
                             bool leave_parametrized) {
  const ErrorScope scope("remove_parametrizations");
  ModuleAccess::restore(module, tensor_name, leave_parametrized);
}

}  // namespace sievegrad::nn::utils::parametrize
