#pragma once

#include "sparse_cases.h"

namespace sievegrad::test {

/// Checks block_spmm, with and without an epilogue, and block_sddmm, on the matrix and on its
/// transpose. `tunings` more calls take random parameters.
void expect_block_products_conform(const TestPattern& pattern, const Shape& block,
                                   const SparseCase& setup, int tunings = 0);

}  // namespace sievegrad::test
