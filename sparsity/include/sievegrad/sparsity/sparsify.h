#pragma once

// Sparsity over a whole model.

#include <sievegrad/nn/module.h>

#pragma GCC visibility push(default)
namespace sievegrad::sparsity {

/// How the stored entries are shared out among weights.
enum class Distribution : std::uint8_t {
  Uniform,
  /// Density in proportion to the sum of a weight's sizes over their product, and at most 1, which
  /// spares small layers (Evci et al., 2020).
  ErdosRenyiKernel,
  /// The largest magnitudes of all the weights together.
  GlobalMagnitude,
};

/// Each weight's stored share, such that `sparsity` is the share left out of them all.
std::vector<double> layer_densities(const Tensors& weights, double sparsity,
                                    Distribution distribution = Distribution::Uniform);

/// Options of `sparsify`.
struct SparsifyOptions {
  Distribution distribution = Distribution::Uniform;
  /// For matrices. Other weights become COO.
  Layout layout = sparse_csr;
  std::optional<Shape> blocksize{};
  /// Parameters or submodules that stay as they are, by their dotted names.
  std::vector<std::string> exclude{};
};

/// Prunes the model's `prunable_weights` by magnitude, in place, behind every handle to them. One
/// that is tied to another kind of parameter, such as an embedding, stays. If this throws, the
/// model is unchanged. Returns the weights that it pruned.
Tensors sparsify(const nn::Module& model, double sparsity, const SparsifyOptions& options = {});
/// The same for just these leaves.
void sparsify(const Tensors& weights, double sparsity, const SparsifyOptions& options = {});

/// Makes every sparse parameter strided, in place and with the same values.
void densify(const nn::Module& model);
/// The same for just these leaves.
void densify(const Tensors& weights);

/// `load_state_dict` that keeps the model's layouts and patterns: a sparse tensor takes the state's
/// values at the entries that it stores now. This is the rewinding of lottery tickets.
void rewind(nn::Module& model, const nn::StateDict& state);

}  // namespace sievegrad::sparsity
#pragma GCC visibility pop
