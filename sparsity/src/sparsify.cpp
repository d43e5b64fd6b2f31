#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/nn/detail/loading.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparsity/detail/chosen_weights.h>
#include <sievegrad/sparsity/rewiring.h>
#include <sievegrad/sparsity/sparsify.h>

#include <numeric>
#include <set>

#include "among.h"
#include "unstored.h"

namespace sievegrad::detail {

Tensors chosen_weights(const std::vector<ModuleWeights>& modules,
                       const std::vector<std::string>& exclude) {
  const ErrorScope scope("sparsify");
  std::set<std::string> unmatched(exclude.begin(), exclude.end());
  Tensors chosen;
  Tensors spared;
  for (const auto& [path, parameters, prunable] : modules) {
    if (!path.empty()) unmatched.erase(path);
    for (const auto& [own_name, weight] : parameters) {
      const std::string name = path.empty() ? own_name : fmt::format("{}.{}", path, own_name);
      unmatched.erase(name);
      if (!weight.defined()) continue;
      const bool is_excluded = std::ranges::any_of(exclude, [&](const std::string& given) {
        return name == given || name.starts_with(given + ".");
      });
      Tensors& list = is_excluded || !is_among(prunable, weight) ? spared : chosen;
      if (!is_among(list, weight)) list.push_back(weight);
    }
  }
  if (!unmatched.empty()) {
    fail<ValueError>("cannot exclude '{}': no parameter or module has that name.",
                     *unmatched.begin());
  }
  std::erase_if(chosen, [&](const Tensor& weight) { return is_among(spared, weight); });
  if (chosen.empty()) {
    fail<ValueError>(
        "the model offers no weight. In a layer of your own, define prunable_weights.");
  }
  return chosen;
}

}  // namespace sievegrad::detail

namespace sievegrad::sparsity {

using namespace detail;

namespace {

/// Fills the weights that would overflow first, and shares the rest out among the others.
std::vector<double> erdos_renyi_kernel(const Tensors& weights, double budget) {
  const auto sides = [&](std::size_t i) {
    const Shape shape = weights[i].shape();
    return std::accumulate(shape.begin(), shape.end(), 0.0);
  };
  const auto score = [&](std::size_t i) { return sides(i) / std::max<Int>(weights[i].numel(), 1); };
  std::vector<std::size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), score);
  double all_sides = 0;
  for (const std::size_t i : order) all_sides += sides(i);
  std::vector<double> densities(weights.size());
  for (const std::size_t i : order) {
    densities[i] = std::clamp(budget / std::max(all_sides, 1.0) * score(i), 0.0, 1.0);
    budget -= densities[i] * static_cast<double>(weights[i].numel());
    all_sides -= sides(i);
  }
  return densities;
}

std::vector<double> global_magnitude(const Tensors& weights, double budget) {
  check_has_values(weights[0].device());
  DType dtype = float32;
  for (const Tensor& weight : weights) dtype = promote_types(dtype, weight.dtype());
  std::vector<Array> parts;
  std::vector<Int> ends{0};
  for (const Tensor& weight : weights) {
    parts.push_back(compute::cast(magnitudes(values_of(weight)), dtype));
    ends.push_back(ends.back() + weight.nnz());
  }
  const Array kept =
      compute::top_k(compute::concat(parts, 0), std::min<Int>(std::llround(budget), ends.back()));
  const Array bounds = compute::from_host(ends.data(), std::ssize(ends), int64, kept.device());
  const std::vector<Int> below = wrap(compute::lower_bound(kept, bounds)).to_vector<Int>();
  std::vector<double> densities(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    densities[i] =
        static_cast<double>(below[i + 1] - below[i]) / std::max<Int>(weights[i].numel(), 1);
  }
  return densities;
}

void list_modules(const nn::Module& module, const std::string& path,
                  std::vector<ModuleWeights>& listed) {
  listed.push_back({path, module.own_parameters(), module.prunable_weights()});
  for (const auto& [name, child] : module.named_children()) {
    list_modules(*child, path.empty() ? name : fmt::format("{}.{}", path, name), listed);
  }
}

}  // namespace

std::vector<double> layer_densities(const Tensors& weights, double sparsity,
                                    Distribution distribution) {
  const ErrorScope scope("layer_densities");
  check_fraction("the sparsity", sparsity);
  check_inputs(std::vector<Input>(weights.begin(), weights.end()));
  std::vector<double> uniform(weights.size(), 1 - sparsity);
  if (distribution == Distribution::Uniform || weights.empty()) return uniform;
  double budget = 0;
  for (const Tensor& weight : weights)
    budget += (1 - sparsity) * static_cast<double>(weight.numel());
  return (distribution == Distribution::GlobalMagnitude ? global_magnitude : erdos_renyi_kernel)(
      weights, budget);
}

Tensors sparsify(const nn::Module& model, double sparsity, const SparsifyOptions& options) {
  std::vector<ModuleWeights> modules;
  list_modules(model, "", modules);
  Tensors weights = chosen_weights(modules, options.exclude);
  sparsify(weights, sparsity, options);
  return weights;
}

void sparsify(const Tensors& weights, double sparsity, const SparsifyOptions& options) {
  const ErrorScope scope("sparsify");
  if (!std::ranges::all_of(weights, &Tensor::is_leaf))
    fail<AutogradError>("a weight is not a leaf. Use prune.");
  if (options.layout == sparse_semi_structured && options.distribution != Distribution::Uniform) {
    fail<ValueError>("{} stores half of every weight. Use the uniform distribution.",
                     options.layout);
  }
  const std::vector<double> densities = layer_densities(weights, sparsity, options.distribution);
  Tensors pruned(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    pruned[i] = prune(weights[i].detach(), 1 - densities[i],
                      weights[i].dim() == 2 ? PruneOptions{options.layout, options.blocksize}
                                            : PruneOptions{sparse_coo});
  }
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i].set_data(pruned[i]);
}

void densify(const nn::Module& model) { densify(model.parameters()); }

void densify(const Tensors& weights) {
  const ErrorScope scope("densify");
  if (!std::ranges::all_of(weights, &Tensor::is_leaf))
    fail<AutogradError>("a weight is not a leaf. Use to_dense.");
  std::vector<std::pair<Tensor, Tensor>> changes;
  for (const Tensor& weight : weights) {
    if (weight.is_sparse()) changes.emplace_back(weight, weight.detach().to_dense());
  }
  for (const auto& [weight, dense] : changes) weight.set_data(dense);
}

void rewind(nn::Module& model, const nn::StateDict& state) {
  nn::StateDict laid = state;
  for (const auto& [name, own] : model.state_dict()) {
    if (state.contains(name)) laid.at(name) = laid_like(state.at(name), own);
  }
  model.load_state_dict(laid);
}

}  // namespace sievegrad::sparsity
