#pragma once

// The kernels of families/relu_chain.h, as in compute.h. The pattern is a CSR matrix.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// The width of the panels in which the layer takes this batch. It is 0 if the device's kernels
/// would not be faster than separate steps.
Int chain_panel_width(const Pattern& pattern, DType dtype, Int batch);

/// The result is in panels of `panel_width`, or column-major if that is 0.
Array chained_spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias,
                   Int panel_width, bool with_relu = true);

SpmmGradients chained_spmm_backward(const Pattern& pattern, const Array& values, const Array& x,
                                    const Array& dy, bool wants_dvalues, bool wants_dx);

}  // namespace sievegrad::detail::compute
