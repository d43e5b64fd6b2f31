// Pruning and rewiring. Recorders and schedules have state of their own, and cross as closures.

#include <sievegrad/nn/detail/loading.h>
#include <sievegrad/sparsity/detail/chosen_weights.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

/// Each of an optimizer's groups: its parameters, and whether its rate is other than 0.
using GivenGroups = std::vector<std::pair<Tensors, bool>>;

/// A C++ schedule, as its `step`, `state` and `load_state`. Python passes its optimizer's groups
/// here and at each step, and carries that optimizer's state over.
template <class Rule, class Options, class... Fields>
std::array<py::cpp_function, 3> schedule(const nn::NamedTensors& parameters,
                                         const GivenGroups& given, Fields... fields) {
  const auto groups = std::make_shared<std::deque<optim::ParamGroup>>();
  const auto take_groups = [groups](const GivenGroups& present) {
    groups->clear();
    for (const auto& [params, moves] : present) groups->push_back({params, moves ? 1.0 : 0.0});
  };
  take_groups(given);
  const auto rule = std::make_shared<Rule>(sparsity::TrainedParameters{parameters, groups.get()},
                                           Options{fields...});
  const auto step = [take_groups, rule](const GivenGroups& present) {
    wait_for_other_threads();
    take_groups(present);
    return rule->step();
  };
  const auto state = [rule] { return std::pair(rule->steps(), rule->state().initial_counts); };
  // The rule reads the groups when it resumes, so this function keeps them alive too.
  const auto load_state = [groups, rule](Int steps, const std::vector<Int>& counts) {
    rule->load_state({steps, counts});
  };
  return {step, state, load_state};
}

/// Each module's path, its own parameters by name, and its prunable weights.
using GivenModules = std::vector<
    std::tuple<std::string, std::vector<std::pair<std::string, TensorOrNone>>, Tensors>>;

sparsity::Distribution distribution_named(const std::string& name) {
  return choice<sparsity::Distribution>("the distribution", name, {"uniform", "erk", "global"});
}

/// Returns the positions of the pruned weights among all the modules' parameters, because a Tensor
/// that crossed back would be another Python object than the model's own.
std::vector<Int> sparsify_modules(const GivenModules& given,
                                  const std::vector<std::string>& exclude, double share,
                                  const std::string& distribution, Layout layout,
                                  MaybeShape blocksize) {
  std::vector<detail::ModuleWeights> modules;
  Tensors all;
  for (const auto& [path, parameters, prunable] : given) {
    nn::NamedTensors own;
    for (const auto& [name, x] : parameters) own.emplace_back(name, all.emplace_back(x));
    modules.push_back({path, own, prunable});
  }
  const Tensors weights = detail::chosen_weights(modules, exclude);
  wait_for_other_threads();
  sparsity::sparsify(weights, share, {distribution_named(distribution), layout, blocksize});
  std::vector<Int> positions;
  for (X weight : weights) {
    positions.push_back(std::ranges::find_if(all, [&](X x) { return weight.is_same(x); }) -
                        all.begin());
  }
  return positions;
}

constexpr const char* prune_doc = R"doc(Keeps the entries of largest magnitude, in a sparse tensor.

It is differentiable in the kept values. To prune a model in place, use `sparsify`.

Args:
    x: A strided or sparse tensor.
    sparsity: The share of entries to drop. It keeps round((1 - sparsity) * numel) of them,
        or all that a sparse `x` stores if that is fewer. It must be 0.5 for 2:4.
    layout: The result's layout. By default it is CSR for a matrix, and else COO.
    blocksize: The height and width of a block, for BSR and BSC. These keep the blocks
        with the largest sums of magnitudes.
    transposable: For 2:4, choose a pattern that is 2:4 along its columns too.

Returns:
    A new sparse tensor of the same shape. Ties go to the earlier entry.

Example:
    >>> x = sg.tensor([[1.0, -4.0], [3.0, 2.0]])
    >>> sg.sparsity.prune(x, 0.5).to_dense().tolist()
    [[0.0, -4.0], [3.0, 0.0]])doc";

constexpr const char* layer_densities_doc =
    R"doc(Computes the density that `sparsify` would give each weight, and changes nothing.

Args:
    weights: The tensors among which the stored entries are shared.
    sparsity: The share of all their entries to drop.
    distribution: "uniform" gives each the same density. "erk" (Erdos-Renyi-kernel) makes
        a density proportional to the sum of the weight's sizes over their product, and at
        most 1. "global" keeps the largest magnitudes of all the weights together.

Returns:
    Each weight's share of stored entries, as a list of floats.

Example:
    >>> weights = [sg.ones(10, 10), sg.ones(100, 100)]
    >>> [round(d, 2) for d in sg.sparsity.layer_densities(weights, 0.9, "erk")]
    [0.92, 0.09])doc";

constexpr const char* smallest_entries_doc = R"doc(Finds the stored entries of smallest magnitude.

Args:
    weight: A sparse tensor.
    count: How many entries to find, or in BSR and BSC how many blocks.

Returns:
    Their positions in `weight.values()`, as an int64 vector that `rewire` takes as `drop`.

Raises:
    ValueError: The weight stores fewer than `count`.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> sg.sparsity.smallest_entries(weight, 1).tolist()
    [1])doc";

constexpr const char* random_unstored_doc = R"doc(Chooses unstored entries uniformly at random.

It ignores the groups of 2:4. Use `random_replacements` for that layout.

Args:
    weight: A sparse tensor.
    count: How many entries to choose, or in BSR and BSC how many blocks.

Returns:
    Their coordinates, as an int64 tensor of [ndim, count] that `rewire` takes as `grow`.

Raises:
    ValueError: Fewer than `count` are unstored.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> sg.sparsity.random_unstored(weight, 1).tolist()  # Row 0, column 1.
    [[0], [1]])doc";

constexpr const char* random_replacements_doc =
    R"doc(Chooses a random unstored entry for each dropped one.

In 2:4, each replacement comes from the dropped entry's own group, so the pattern stays
valid. In the other layouts this is `random_unstored`.

Args:
    weight: A sparse tensor.
    drop: The positions in `weight.values()` of the entries that will be dropped.

Returns:
    The coordinates, as an int64 tensor of [ndim, count] that `rewire` takes as `grow`.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> sg.sparsity.random_replacements(weight, sg.tensor([2])).tolist()
    [[0], [1]])doc";

constexpr const char* rewire_doc =
    R"doc(Changes a sparse leaf's pattern in place, by dropping and growing entries.

Every handle to the weight sees the new pattern. Its hooks stay, and its gradient is
cleared. The built-in optimizers carry their state over at their next step. An optimizer of
your own needs a call to `follow_patterns`.

Args:
    weight: A sparse leaf, such as a parameter.
    drop: The positions in `weight.values()` of the entries, or blocks, to remove.
    grow: The coordinates of those to add, as an integer tensor of [ndim, count].
    grown_values: Their values, of shape [count], or [count, height, width] for blocks. By
        default they are zero.

Raises:
    ValueError: An entry to grow stays stored, or is given twice.

Note:
    A 2:4 weight must be left with two entries in each group. If it is not, the error names
    the group.

Example:
    >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
    >>> grow = sg.tensor([[0], [1]])  # Row 0, column 1.
    >>> sg.sparsity.rewire(weight, sg.tensor([1]), grow, sg.tensor([7.0]))
    >>> weight.to_dense().tolist()
    [[5.0, 7.0], [0.0, 3.0]])doc";

}  // namespace

void bind_sparsity(Binder& binder) {
  using namespace sparsity;
  Binder b = binder.in("sparsity");
  b.function("prune",
             unlocking(+[](X x, double sparsity, std::optional<Layout> layout, MaybeShape blocksize,
                           bool transposable) {
               return prune(x, sparsity, {layout, blocksize, transposable});
             }),
             prune_doc, "x"_a, "sparsity"_a, py::kw_only(), "layout"_a = py::none(),
             "blocksize"_a = py::none(), "transposable"_a = false);
  b.function("layer_densities",
             unlocking(+[](const Tensors& weights, double sparsity, const std::string& name) {
               return layer_densities(weights, sparsity, distribution_named(name));
             }),
             layer_densities_doc, "weights"_a, "sparsity"_a, "distribution"_a = "uniform");
  b.internal("_sparsify", sparsify_modules);
  b.internal("_densify", [](const Tensors& weights) {
    wait_for_other_threads();
    densify(weights);
  });
  b.internal("_laid_like", unlocking(detail::laid_like));
  b.function("smallest_entries", unlocking(smallest_entries), smallest_entries_doc, "weight"_a,
             "count"_a);
  b.function("random_unstored", unlocking(random_unstored), random_unstored_doc, "weight"_a,
             "count"_a);
  b.function("random_replacements", unlocking(random_replacements), random_replacements_doc,
             "weight"_a, "drop"_a);
  b.function(
      "rewire",
      [](X weight, MaybeTensor drop, MaybeTensor grow, MaybeTensor values) {
        wait_for_other_threads();
        rewire(weight, drop, grow, values);
      },
      rewire_doc, "weight"_a, "drop"_a = py::none(), "grow"_a = py::none(),
      "grown_values"_a = py::none());
  b.internal("_record_gradients", [](X weight) {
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
  });
  b.internal("_set", schedule<SET, SETOptions, Int, double, MaybeInt>);
  b.internal("_rigl", schedule<RigL, RigLOptions, Int, double, MaybeInt, MaybeInt>);
  b.internal("_gradual_pruning", [](const nn::NamedTensors& parameters, const GivenGroups& groups,
                                    double sparsity, Int begin, Int end, Int interval,
                                    const std::string& distribution) {
    return schedule<GradualPruning, GradualPruningOptions>(
        parameters, groups, sparsity, begin, end, interval, distribution_named(distribution));
  });
}

}  // namespace sievegrad::python
