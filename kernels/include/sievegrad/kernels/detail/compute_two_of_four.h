#pragma once

// The products with a 2:4 pattern, as in compute.h.

#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::compute {

/// Gives a 2:4 pattern's entries as CSR or CSC, for devices without a 2:4 kernel. It is an argument
/// because patterns are built above the kernels.
using ToPlainMatrix = Pattern (*)(const Pattern&);

/// y = scale (A x) + bias, with the dtypes of a TwoOfFourProduct. `scale` and `bias` are undefined,
/// or have a value for each row. `y` is row- or column-major.
void two_of_four_spmm_into(const Pattern& pattern, const Array& values, const Array& x,
                           const Array& scale, const Array& bias, const Array& y,
                           ToPlainMatrix to_plain);

/// The entries of u v^T on `pattern`.
Array two_of_four_sddmm(const Pattern& pattern, const Array& u, const Array& v,
                        ToPlainMatrix to_plain);

}  // namespace sievegrad::detail::compute
