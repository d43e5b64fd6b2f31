#pragma once

#include <sievegrad/kernels/detail/compute_attention.h>

namespace sievegrad::detail {

/// softmax(scale q k^T + bias) v over the entries of the CSR matrix `pattern`, with dropout of the
/// weights. The operands are [items, rows or columns, width] in float32 or float64, and the items
/// share the pattern and `bias`, which has a value for each entry or is undefined.
Array attend(const Pattern& pattern, const Array& q, const Array& k, const Array& v,
             const Array& bias, double scale, double dropout);

/// The same on tiles. It draws the key of the job's dropout.
Array attend_on_tiles(compute::TiledAttention job);

}  // namespace sievegrad::detail
