#pragma once

// Modules that hold a list or a dictionary of modules or parameters. A list names its items "0",
// "1", and so on.

#include <sievegrad/nn/module.h>

#include <initializer_list>

#pragma GCC visibility push(default)
namespace sievegrad::nn {

/// A module of any kind, given by value or by pointer.
struct AnyModule {
  template <std::derived_from<Module> Kind>
  AnyModule(std::shared_ptr<Kind> given) : module(std::move(given)) {}
  template <std::derived_from<Module> Kind>
  AnyModule(Kind given) : module(std::make_shared<Kind>(std::move(given))) {}

  std::shared_ptr<Module> module;
};

/// Submodules by position.
class ModuleList : public Module {
 public:
  ModuleList() = default;
  ModuleList(std::initializer_list<AnyModule> modules);
  void append(const AnyModule& module) { register_module(std::to_string(size()), module.module); }
  std::size_t size() const { return named_children().size(); }
  Module& operator[](std::size_t position) const;
};

/// Modules applied one after another.
class Sequential : public ModuleList {
 public:
  using ModuleList::ModuleList;
  Tensor forward(const Tensor& input) override;
};

/// Submodules by name, in the order of insertion.
class ModuleDict : public Module {
 public:
  ModuleDict() = default;
  ModuleDict(std::initializer_list<std::pair<std::string, AnyModule>> modules);
  void insert(const std::string& key, const AnyModule& module) {
    register_module(key, module.module);
  }
  std::size_t size() const { return named_children().size(); }
  Module& operator[](const std::string& key) const;
};

/// Parameters by position.
class ParameterList : public Module {
 public:
  ParameterList() = default;
  ParameterList(std::initializer_list<Tensor> parameters);
  void append(const Tensor& parameter) { register_parameter(std::to_string(size()), parameter); }
  std::size_t size() const { return own_parameters().size(); }
  Tensor operator[](std::size_t position) const;
};

/// Parameters by name, in the order of insertion.
class ParameterDict : public Module {
 public:
  ParameterDict() = default;
  ParameterDict(std::initializer_list<std::pair<std::string, Tensor>> parameters);
  void insert(const std::string& key, const Tensor& value) { register_parameter(key, value); }
  std::size_t size() const { return own_parameters().size(); }
  Tensor operator[](const std::string& key) const;
};

}  // namespace sievegrad::nn
#pragma GCC visibility pop
