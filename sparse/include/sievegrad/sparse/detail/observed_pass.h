#pragma once

#include <sievegrad/autograd/detail/engine.h>

namespace sievegrad::detail {

/// `run_backward`, which also tells each leaf's ProductObservers what it adds to that leaf's
/// gradient.
void run_observed_backward(BackwardPass pass);

}  // namespace sievegrad::detail
