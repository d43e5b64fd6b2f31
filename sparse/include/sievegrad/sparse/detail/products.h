#pragma once

#include <sievegrad/autograd/detail/graph.h>

namespace sievegrad::detail {
namespace prim {

/// A x + bias, where A is `values` on `pattern`. `bias`, one value per row, may be undefined.
/// `blocks` is the matrix of blocks that A spells out in scalars, if it does.
Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias = {},
           const SparseSource& blocks = {});

/// The entries of u v^T on `pattern`.
Array sddmm(const Pattern& pattern, const Array& u, const Array& v);

}  // namespace prim
}  // namespace sievegrad::detail
