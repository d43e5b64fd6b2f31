#pragma once

// What the layers ask about their parametrizations.

#include <sievegrad/nn/parametrize.h>

namespace sievegrad::detail {

/// The steps that compute the module's tensor of that name, or null.
nn::utils::parametrize::ParametrizationList* parametrization_of(const nn::Module& module,
                                                                std::string_view name);

/// Refuses a parametrized module, since values drawn into a computed tensor would be lost.
void check_resettable(const nn::Module& module);

}  // namespace sievegrad::detail
