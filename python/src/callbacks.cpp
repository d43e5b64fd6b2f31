#include "callbacks.h"

#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/masked/detail/packed.h>

#include <unordered_map>

namespace sievegrad::python {
namespace {

using namespace detail;

/// From a Hook or a Node to the callable in it. Guarded by the GIL, and never destroyed.
std::unordered_map<const void*, PyObject*>& callables() {
  static auto* const map = new std::unordered_map<const void*, PyObject*>;
  return *map;
}

}  // namespace

Callback::~Callback() {
  const HeldGil gil;
  callables().erase(holder_);
}

void Callback::held_by(const void* holder) {
  holder_ = holder;
  callables()[holder] = callable_->ptr();
}

void Callback::held_by_last_hook_of(const Tensor& x) {
  held_by(gradient_site(x).edge.node->hooks().back().get());
}

void Callback::held_by_origin_of(const Tensor& x) { held_by(edge_of(raw_values(x)).node.get()); }

Tensor returned_tensor(py::handle result, const char* what) {
  Tensor tensor;
  if (!result.is_none() && !load(result, tensor)) {
    throw py::type_error(std::string(what) + " returned " + Py_TYPE(result.ptr())->tp_name +
                         ", but must return a Tensor or None.");
  }
  return tensor;
}

Tensors returned_tensors(const py::object& results, const char* what) {
  Tensors tensors;
  for (const py::handle result : results) tensors.push_back(returned_tensor(result, what));
  return tensors;
}

int visit_owned_callbacks(const Tensor& x, visitproc visit, void* argument) {
  // The collector asks twice and needs the same answer, which a running thread could change.
  if (callables().empty() || !x.defined() || any_thread_is_unlocked()) return 0;
  if (TensorAccess::impl(x).use_count() != 1) return 0;

  // A node is ours once every reference to it has been met in what is already ours.
  std::unordered_map<const Node*, long> met;
  std::vector<const Node*> owned;
  const std::function<void(const Edge&)> meet = [&](const Edge& edge) {
    if (edge.node && ++met[edge.node.get()] == edge.node.use_count())
      owned.push_back(edge.node.get());
  };
  for (const auto* array = &TensorAccess::impl(x)->values.impl(); array->use_count() == 1;
       array = &(*array)->history.base) {
    const History& history = (*array)->history;
    meet(history.edge);
    if (history.leaf.use_count() == 1) meet(history.leaf->parked);
  }
  const auto visit_holder = [&](const void* holder) {
    const auto found = callables().find(holder);
    return found == callables().end() ? 0 : visit(found->second, argument);
  };
  while (!owned.empty()) {
    const Node& node = *owned.back();
    owned.pop_back();
    node.for_each_held_edge(meet);
    if (const int stop = visit_holder(&node)) return stop;
    for (const auto& hook : node.hooks()) {
      const bool is_ours = hook.use_count() == 2;  // The node's, and the copy in this loop.
      if (const int stop = is_ours ? visit_holder(hook.get()) : 0) return stop;
    }
  }
  return 0;
}

}  // namespace sievegrad::python
