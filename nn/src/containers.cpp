#include <sievegrad/core/detail/fail.h>
#include <sievegrad/nn/containers.h>
#include <sievegrad/nn/detail/layer_functions.h>
#include <sievegrad/nn/layers.h>

#include "parametrized.h"

namespace sievegrad::nn {
namespace {

const auto& item_at(const auto& items, std::size_t position) {
  if (position >= items.size()) {
    detail::fail<IndexError>("position {} is out of range for a list of {}.", position,
                             items.size());
  }
  return items[position].second;
}

const auto& item_named(const auto& items, const std::string& key) {
  for (const auto& item : items) {
    if (item.first == key) return item.second;
  }
  detail::fail<IndexError>("the dictionary has no key '{}'.", key);
}

/// The sparse linear layers that follow each other from `first` on, with ReLU between them. A
/// subclass has a forward of its own, and so ends the run, as do hooks and parametrizations.
std::vector<detail::AffineTensors> linear_run(const auto& children, std::size_t first) {
  std::vector<detail::AffineTensors> layers;
  for (std::size_t i = first; i < children.size(); i += 2) {
    const Module& child = *children[i].second;
    const Module& before = *children[i == first ? i : i - 1].second;
    if (typeid(child) != typeid(Linear) && typeid(child) != typeid(SparseLinear)) break;
    if (i > first && typeid(before) != typeid(ReLU)) break;
    if (child.has_hooks() || before.has_hooks() || utils::parametrize::is_parametrized(child))
      break;
    const auto& layer = static_cast<const Linear&>(child);
    if (!layer.weight().is_sparse()) break;
    layers.push_back({layer.weight(), layer.bias()});
  }
  return layers;
}

}  // namespace

ModuleList::ModuleList(std::initializer_list<AnyModule> modules) {
  for (const AnyModule& module : modules) append(module);
}

Module& ModuleList::operator[](std::size_t position) const {
  return *item_at(named_children(), position);
}

Tensor Sequential::forward(const Tensor& input) {
  Tensor x = input;
  const auto& children = named_children();
  for (std::size_t i = 0; i < children.size();) {
    const auto [result, fused] = detail::fuse_linear_layers(x, linear_run(children, i));
    x = fused > 0 ? result : (*children[i].second)(x);
    i += fused > 0 ? 2 * fused - 1 : 1;
  }
  return x;
}

ModuleDict::ModuleDict(std::initializer_list<std::pair<std::string, AnyModule>> modules) {
  for (const auto& [key, module] : modules) insert(key, module);
}

Module& ModuleDict::operator[](const std::string& key) const {
  return *item_named(named_children(), key);
}

ParameterList::ParameterList(std::initializer_list<Tensor> parameters) {
  for (const Tensor& parameter : parameters) append(parameter);
}

Tensor ParameterList::operator[](std::size_t position) const {
  return item_at(own_parameters(), position);
}

ParameterDict::ParameterDict(std::initializer_list<std::pair<std::string, Tensor>> parameters) {
  for (const auto& [key, parameter] : parameters) insert(key, parameter);
}

Tensor ParameterDict::operator[](const std::string& key) const {
  return item_named(own_parameters(), key);
}

}  // namespace sievegrad::nn
