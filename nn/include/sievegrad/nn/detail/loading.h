#pragma once

// What a module's saved tensors must satisfy before they are loaded, in either language.

#include <sievegrad/core/tensor.h>

namespace sievegrad::detail {

/// Whether two tensors of one shape have the same values and mask. NaN equals NaN here.
bool hold_the_same(const Tensor& a, const Tensor& b);

/// Refuses a saved tensor that does not fit `own`, or would lose its values there.
void check_loadable(const std::string& name, const Tensor& given, const Tensor& own);

/// `given` in the layout of `own` and on its pattern. One of another shape is left as it is, for
/// `check_loadable` to refuse.
Tensor laid_like(const Tensor& given, const Tensor& own);

}  // namespace sievegrad::detail
