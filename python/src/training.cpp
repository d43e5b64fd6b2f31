// Optimizers and schedules keep their state in Python, as PyTorch's do, and compute here. Objects
// with state of their own cross as closures.

#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeTensor = const std::optional<Tensor>&;
using MaybeInt = std::optional<Int>;

/// Whether `optimizer` steps by the state of this name. Users may keep more in the same dict.
bool is_read_by(const optim::Optimizer& optimizer, const std::string& name) {
  const optim::StateNames names = optimizer.state_names();
  return name == "born" || name == "master" || (names && std::ranges::count(*names, name) > 0);
}

/// The step count, and the tensors that have the parameter's shape. Those that the `reader` steps
/// by must have it.
optim::State read_state(const py::dict& entries, X param,
                        const optim::Optimizer* reader = nullptr) {
  optim::State state;
  for (const auto& [key, value] : entries) {
    const std::string name = py::str(key);
    Tensor tensor;
    if (name == "step") {
      state.step = py::int_(py::reinterpret_borrow<py::object>(value)).cast<Int>();
    } else if (load(value, tensor) && tensor.shape() == param.shape()) {
      (name == "born" ? state.born : state.tensors[name]) = tensor;
    } else if (reader != nullptr && !value.is_none() && is_read_by(*reader, name)) {
      throw ShapeError("the optimizer's state '" + name +
                       "' is not a tensor of its parameter's shape, " + to_string(param.shape()) +
                       ". Clear the state.");
    }
  }
  return state;
}

void write_state(const optim::State& state, const py::dict& entries) {
  const auto write = [&](const char* name, X tensor) {
    Tensor held;
    if (!entries.contains(name) || !load(entries[name], held) || !held.is_same(tensor)) {
      entries[name] = tensor;
    }
  };
  for (const auto& [name, tensor] : state.tensors) write(name.c_str(), tensor);
  if (state.born.defined() && entries.contains("step")) write("born", state.born);
}

/// Checks the options, and takes one step if there is a gradient.
template <class Optimizer, class Options>
void step(X param, const py::dict& entries, const Options& options) {
  Optimizer optimizer({param}, options);
  if (!param.grad().defined()) return;
  optim::State& state = optimizer.state(param) = read_state(entries, param, &optimizer);
  {
    const Unlocked unlocked(is_long(param));
    optimizer.step();
  }
  entries["step"] = state.step;
  if (!state.tensors.contains("master") && entries.contains("master"))
    entries.attr("pop")("master");
  write_state(state, entries);
}

void bind_optimizers(Binder& b) {
  b.function(
      "_sgd_step",
      [](X param, const py::dict& state, double lr, double momentum, double dampening, double decay,
         bool nesterov) {
        step<optim::SGD>(param, state, optim::SGDOptions{lr, momentum, dampening, decay, nesterov});
      },
      "");
  b.function(
      "_adam_step",
      [](X param, const py::dict& state, double lr, std::pair<double, double> given, double eps,
         double decay, bool decoupled) {
        const optim::Betas betas{given.first, given.second};
        if (decoupled)
          return step<optim::AdamW>(param, state, optim::AdamWOptions{lr, betas, eps, decay});
        step<optim::Adam>(param, state, optim::AdamOptions{lr, betas, eps, decay});
      },
      "");
  b.function(
      "_sparse_adam_step",
      [](X param, const py::dict& state, double lr, std::pair<double, double> betas, double eps) {
        step<optim::SparseAdam>(param, state,
                                optim::SparseAdamOptions{lr, {betas.first, betas.second}, eps});
      },
      "");
  b.function(
      "_adagrad_step",
      [](X param, const py::dict& state, double lr, double lr_decay, double decay, double initial,
         double eps) {
        step<optim::Adagrad>(param, state,
                             optim::AdagradOptions{lr, lr_decay, decay, initial, eps});
      },
      "");
  b.function(
      "_rmsprop_step",
      [](X param, const py::dict& state, double lr, double alpha, double eps, double decay,
         double momentum, bool centered) {
        step<optim::RMSprop>(param, state,
                             optim::RMSpropOptions{lr, alpha, eps, decay, momentum, centered});
      },
      "");
  b.function(
      "_carry_state",
      [](X param, const py::dict& entries) {
        optim::State state = read_state(entries, param);
        optim::carry_state(state, param);
        write_state(state, entries);
      },
      "");
}

/// A C++ schedule on the given parameters, as its `step`, `state` and `load_state`. Python
/// carries the optimizer's state, and passes the parameters that it holds, here and at each step.
template <class Rule, class Options>
std::array<py::cpp_function, 3> schedule(const Tensors& parameters, const Tensors& held,
                                         const Options& options) {
  nn::Module model;
  Int count = 0;
  for (X parameter : parameters) {
    const bool trains = parameter.requires_grad();
    model.register_parameter(std::to_string(count++), parameter).requires_grad_(trains);
  }
  const auto stateless = std::make_shared<optim::SGD>(parameters);
  stateless->param_groups()[0].params = held;
  const auto rule = std::make_shared<Rule>(model, *stateless, options);
  const auto step = [stateless, rule](const Tensors& held_now) {
    wait_for_other_threads();
    stateless->param_groups()[0].params = held_now;
    return rule->step();
  };
  const auto state = [rule] { return std::pair(rule->steps(), rule->state().initial_counts); };
  const auto load_state = [rule](Int steps, const std::vector<Int>& counts) {
    rule->load_state({steps, counts});
  };
  return {step, state, load_state};
}

sparsity::Distribution distribution_named(const std::string& name) {
  return choice<sparsity::Distribution>("the distribution", name, {"uniform", "erk", "global"});
}

void bind_sparsity(Binder& b) {
  using namespace sparsity;
  b.function("prune",
             unlocking(+[](X x, double sparsity, std::optional<Layout> layout,
                           const std::optional<Shape>& blocksize, bool transposable) {
               return prune(x, sparsity, {layout, blocksize, transposable});
             }),
             "The round((1 - sparsity) * numel) entries, or that share of the blocks, of largest "
             "magnitude. By default CSR for a matrix, else COO. 2:4 takes a sparsity of 0.5, and "
             "with transposable is 2:4 along its columns too.",
             "x"_a, "sparsity"_a, py::kw_only(), "layout"_a = py::none(),
             "blocksize"_a = py::none(), "transposable"_a = false);
  b.function("layer_densities",
             unlocking(+[](const Tensors& weights, double sparsity, const std::string& name) {
               return layer_densities(weights, sparsity, distribution_named(name));
             }),
             "Each weight's stored share under 'uniform', 'erk' (Erdos-Renyi-kernel) or 'global' "
             "magnitude.",
             "weights"_a, "sparsity"_a, "distribution"_a = "uniform");
  b.function(
      "_sparsify",
      [](const Tensors& weights, double sparsity, const std::string& name, Layout layout,
         const std::optional<Shape>& blocksize) {
        wait_for_other_threads();
        sparsify(weights, sparsity, {distribution_named(name), layout, blocksize});
      },
      "");
  b.function("smallest_entries", unlocking(smallest_entries),
             "The positions in values() of the count entries, or blocks, of smallest magnitude.",
             "weight"_a, "count"_a);
  b.function("random_unstored", unlocking(random_unstored),
             "The [ndim, count] coordinates of unstored entries, or blocks, chosen uniformly.",
             "weight"_a, "count"_a);
  b.function("random_replacements", unlocking(random_replacements),
             "The [ndim, count] coordinates of a random unstored entry for each position in drop: "
             "in 2:4, from the dropped entry's group.",
             "weight"_a, "drop"_a);
  b.function(
      "rewire",
      [](X weight, MaybeTensor drop, MaybeTensor grow, MaybeTensor values) {
        wait_for_other_threads();
        rewire(weight, drop.value_or(Tensor()), grow.value_or(Tensor()), values.value_or(Tensor()));
      },
      "Removes the entries, or blocks, at the positions drop from a sparse leaf, and adds zeros, "
      "or "
      "grown_values, at the [ndim, count] coordinates grow. The gradient is cleared.",
      "weight"_a, "drop"_a = py::none(), "grow"_a = py::none(), "grown_values"_a = py::none());
  b.function(
      "_record_gradients",
      [](X weight) {
        const GradientRecorder recorder(weight);
        const auto top = [recorder](Int count, MaybeInt candidates) {
          const Unlocked unlocked;
          return top_unstored_gradients(recorder, count, {candidates});
        };
        const auto replacements = [recorder](X drop, MaybeInt candidates) {
          const Unlocked unlocked;
          return top_replacements(recorder, drop, {candidates});
        };
        return std::array<py::cpp_function, 2>{top, replacements};
      },
      "");
  b.function(
      "_set",
      [](const Tensors& parameters, const Tensors& held, Int interval, double fraction,
         MaybeInt end) {
        return schedule<SET>(parameters, held, SETOptions{interval, fraction, end});
      },
      "");
  b.function(
      "_rigl",
      [](const Tensors& parameters, const Tensors& held, Int interval, double fraction,
         MaybeInt end, MaybeInt candidates) {
        return schedule<RigL>(parameters, held, RigLOptions{interval, fraction, end, candidates});
      },
      "");
  b.function(
      "_gradual_pruning",
      [](const Tensors& parameters, const Tensors& held, double sparsity, Int begin, Int end,
         Int interval, const std::string& distribution) {
        return schedule<GradualPruning>(parameters, held,
                                        GradualPruningOptions{sparsity, begin, end, interval,
                                                              distribution_named(distribution)});
      },
      "");
}

/// One pass over the tensors, as a function that gives the next batch, and None after the last.
py::cpp_function batches(const Tensors& tensors, Int batch_size, bool shuffle, bool drop_last,
                         const py::object& communicator) {
  const auto loader = std::make_shared<data::DataLoader>(
      tensors,
      data::DataLoaderOptions{batch_size, shuffle, drop_last, communicator_from(communicator)});
  return {[loader, next = loader->begin()]() mutable -> std::optional<Tensors> {
    if (next == loader->end()) return std::nullopt;
    const auto current = next;
    ++next;
    const Unlocked unlocked;
    return *current;
  }};
}

}  // namespace

void bind_training(Binder& b) {
  bind_optimizers(b);
  bind_sparsity(b);
  b.function("_batches", batches, "");
}

}  // namespace sievegrad::python
