#pragma once

// Which weights `sparsify` prunes. Each language lists its model's modules, and the choice is here.

#include <sievegrad/nn/module.h>

namespace sievegrad::detail {

/// One place of a module in a model. A shared module is listed at each of its places.
struct ModuleWeights {
  std::string path;  ///< Dotted, and empty for the model itself.
  /// The module's own, without those of its submodules. One that is left out is undefined.
  nn::NamedTensors parameters;
  Tensors prunable;
};

/// The weights that are prunable, and not excluded, at every place where they are used. Refuses a
/// name in `exclude` that nothing has, and a model without such a weight.
Tensors chosen_weights(const std::vector<ModuleWeights>& modules,
                       const std::vector<std::string>& exclude);

}  // namespace sievegrad::detail
