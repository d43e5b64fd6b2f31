#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/sparsity/rewiring.h>
#include <sievegrad/sparsity/sparsify.h>

#include <numeric>
#include <set>

#include "unstored.h"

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

bool is_among(const Tensors& tensors, const Tensor& x) {
  return std::ranges::any_of(tensors, [&](const Tensor& other) { return other.is_same(x); });
}

/// Sorts every use of a parameter into those that allow pruning and those that forbid it.
struct Survey {
  void visit(const nn::Module& module, const std::string& prefix) {
    const Tensors offered = module.prunable_weights();
    for (const auto& [name, parameter] : module.named_parameters()) {
      if (name.find('.') != std::string::npos) continue;
      const bool is_spared = is_excluded(prefix + name) || !is_among(offered, parameter);
      if (Tensors& list = is_spared ? spared : prunable; !is_among(list, parameter))
        list.push_back(parameter);
    }
    for (const auto& [name, child] : module.named_children()) {
      is_excluded(prefix + name);
      visit(*child, prefix + name + ".");
    }
  }

  bool is_excluded(const std::string& name) {
    unmatched.erase(name);
    return std::ranges::any_of(exclude, [&](const std::string& given) {
      return name == given || name.starts_with(given + ".");
    });
  }

  const std::vector<std::string>& exclude;
  std::set<std::string> unmatched{exclude.begin(), exclude.end()};
  Tensors prunable{};
  Tensors spared{};
};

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
  const ErrorScope scope("sparsify");
  Survey survey{options.exclude};
  survey.visit(model, "");
  if (!survey.unmatched.empty()) {
    fail<ValueError>("cannot exclude '{}': no parameter or module has that name.",
                     *survey.unmatched.begin());
  }
  Tensors weights = survey.prunable;
  std::erase_if(weights, [&](const Tensor& weight) { return is_among(survey.spared, weight); });
  if (weights.empty()) {
    fail<ValueError>(
        "the model offers no weight. In a layer of your own, define prunable_weights.");
  }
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

}  // namespace sievegrad::sparsity
