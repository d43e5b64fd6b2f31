#include <sievegrad/core/detail/fail.h>
#include <sievegrad/nn/containers.h>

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

}  // namespace

ModuleList::ModuleList(std::initializer_list<AnyModule> modules) {
  for (const AnyModule& module : modules) append(module);
}

Module& ModuleList::operator[](std::size_t position) const {
  return *item_at(named_children(), position);
}

Tensor Sequential::forward(const Tensor& input) {
  Tensor x = input;
  for (const auto& child : named_children()) x = (*child.second)(x);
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
