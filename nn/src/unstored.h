#pragma once

#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The pattern of a weight whose entries can come and go one by one: COO, CSR or CSC of scalars.
const Pattern& rewirable_pattern(const Tensor& weight);

/// Refuses a count of entries to pick that the sparse `weight` does not leave unstored.
void check_unstored_count(const Tensor& weight, Int count);

/// Keys of `pattern`'s layout as a tensor of [dimensions, count] coordinates.
Tensor coordinate_tensor(const Array& keys, const Pattern& pattern);

/// As a vector.
Array magnitudes(const Array& values);

}  // namespace sievegrad::detail
