// Running the engine on the tensors of another autograd, which allocates the results.

#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/host_team.h>
#include <sievegrad/kernels/detail/offered_memory.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparse/detail/products.h>

#include <bit>

#include "bindings.h"
#include "callbacks.h"

namespace sievegrad::python {
namespace {

using detail::Array;

/// Nobody else writes to the memory during the call, so saving it for backward needs no checksum.
/// The caller keeps the tensor, which stops the engine from reusing it for a result.
Tensor lent_for_a_call(const py::object& capsule) {
  Tensor lent = import_capsule(capsule);
  detail::raw_values(lent).storage().is_borrowed = false;
  return lent;
}

class OnHostTeam {
 public:
  explicit OnHostTeam(Int entry) { detail::use_host_team(std::bit_cast<detail::HostTeam>(entry)); }
  OnHostTeam(const OnHostTeam&) = delete;
  OnHostTeam& operator=(const OnHostTeam&) = delete;
  ~OnHostTeam() { detail::use_host_team(nullptr); }
};

/// Moves each result that does not already lie in its block there.
void settle(std::vector<Array> results, const std::vector<Array>& blocks) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    Array& result = results[i];
    const auto holds_it = [&](const Array& block) { return &block.storage() == &result.storage(); };
    if (result.shape() != blocks[i].shape()) {
      detail::fail<ShapeError>("a result has shape {}, not {}.", result.shape(), blocks[i].shape());
    }
    if (holds_it(blocks[i]) && result.is_contiguous()) {
      result = {};
    } else if (std::ranges::any_of(blocks, holds_it)) {
      result = detail::compute::clone(result);
    }
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (blocks[i].impl()->storage.use_count() > 1) {
      throw Error("an array that outlives its operation took the memory of a result.");
    }
    if (results[i].defined()) detail::compute::copy_into(results[i], blocks[i]);
  }
}

/// Writes the results of `function(inputs)` to the contiguous `outputs`. Both lists hold DLPack
/// capsules, and an input may be None. A function that `keeps_arrays` for later calls must not put
/// them in the outputs' memory, so its results are copied there.
void fill_results(const py::object& function, const std::vector<py::object>& inputs,
                  const std::vector<py::object>& outputs, bool keeps_arrays, Int host_team) {
  std::vector<Array> blocks;
  blocks.reserve(outputs.size());
  for (const py::object& capsule : outputs) {
    blocks.push_back(detail::raw_values(lent_for_a_call(capsule)));
  }
  Tensors held;
  for (const py::object& capsule : inputs) {
    held.push_back(capsule.is_none() ? Tensor() : lent_for_a_call(capsule));
  }
  const OnHostTeam team(host_team);
  const autocast exact(blocks.at(0).device(), {.enabled = false});
  std::vector<Array> results;
  {
    const detail::compute::OfferedMemory offered(keeps_arrays ? std::vector<Array>() : blocks);
    for (X result : returned_tensors(function(held), "an operator")) {
      results.push_back(detail::strided_values(result).alias());
    }
  }
  held.clear();  // Their graphs may hold an intermediate.
  settle(std::move(results), blocks);
}

/// `autograd::grad` of strided outputs, without the copy that makes each result safe to write to.
/// It gives the gradients of the inputs' values, and zeros where the outputs do not depend on them.
Tensors gradients_in_place(const Tensors& outputs, const Tensors& inputs, const Tensors& seeds,
                           bool create_graph) {
  detail::BackwardPass pass{{}, {}, true, create_graph};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    pass.roots.push_back(edge_of(detail::strided_values(outputs[i])));
    pass.seeds.push_back(detail::strided_values(seeds.at(i)));
    if (seeds[i].shape() != outputs[i].shape() || seeds[i].dtype() != outputs[i].dtype()) {
      detail::fail<ShapeError>("a gradient of {} {} does not suit a result of {} {}.",
                               seeds[i].dtype(), seeds[i].shape(), outputs[i].dtype(),
                               outputs[i].shape());
    }
  }
  std::vector<detail::Edge> targets;
  for (X input : inputs) targets.push_back(edge_of(detail::values_of(input)));
  const Unlocked unlocked;
  const detail::Grads found = run_grad(pass, targets);
  Tensors grads;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Array& of = detail::values_of(inputs[i]);
    grads.push_back(
        wrap(found[i].values.defined() ? found[i].values : detail::compute::constant_like(of, 0)));
  }
  return grads;
}

}  // namespace

void bind_foreign(Binder& b) {
  b.internal("_fill_results", fill_results);
  b.internal("_gradients_in_place", gradients_in_place);
  b.internal("_as_builtin", [](const py::object& function) {
    return py::cpp_function([function](py::handle argument) { return function(argument); });
  });
  b.internal("_without_products", [](const py::object& function, const py::tuple& arguments) {
    const detail::UnreadProducts unread;
    return py::object(function(*arguments));
  });
}

}  // namespace sievegrad::python
