#pragma once

// The kernels of families/extremes.h, as in compute.h. `matrix` is CSR or CSC.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// The results, and if it `counts_ties` the int32 count of each one's winners.
std::array<Array, 2> extreme_products(ReduceOp op, const Pattern& matrix, const Array& values,
                                      const Array& x, bool counts_ties);

SpmmGradients extreme_products_backward(const Pattern& matrix, const Array& values, const Array& x,
                                        const Array& y, const Array& shares, bool wants_dvalues,
                                        bool wants_dx);

}  // namespace sievegrad::detail::compute
