#pragma once

// The kernels of families/heads.h, as in compute.h.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

struct Heads {
  Pattern matrix;  ///< CSR, or for `head_spmm` CSC too.
  Array order{};   ///< Undefined, or int64.
};

Array head_spmm(const Heads& heads, const Array& values, const Array& x);
Array head_sddmm(const Heads& heads, const Array& u, const Array& v);
Array head_softmax(const Heads& heads, const Array& in, const Array& dy = {});

}  // namespace sievegrad::detail::compute
