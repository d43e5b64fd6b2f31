#pragma once

#include <sievegrad/ops/autograd.h>

namespace sievegrad::detail {

/// The gradients for `seeds`, undefined where there is none. The graph stays.
Tensors pull_back(const Tensors& outputs, const Tensors& seeds, const Tensors& inputs,
                  bool create_graph = false);

}  // namespace sievegrad::detail
