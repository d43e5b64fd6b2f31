#pragma once

// Several matrices on one CSR pattern, with values of [entries, heads] and dense arrays of
// [rows or columns, heads, features]. Callers have checked shapes and floating dtypes.

#include <sievegrad/kernels/detail/compute_heads.h>

namespace sievegrad::detail::prim {

Array head_spmm(const compute::Heads& heads, const Array& values, const Array& x);
Array head_sddmm(const compute::Heads& heads, const Array& u, const Array& v);
/// A caller that has the result already may pass it as `known`, and then gets just the node.
Array head_softmax(const compute::Heads& heads, const Array& values, const Array& known = {});

}  // namespace sievegrad::detail::prim
