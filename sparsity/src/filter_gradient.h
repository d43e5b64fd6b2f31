#pragma once

// Parts of the gradient that one use gives a convolution's weight, at stored and unstored positions
// alike. The weight is read row by row, as [outputs, all other dimensions].

#include <sievegrad/sparse/detail/product_observer.h>

namespace sievegrad::detail {

/// The `count` rows from `first` on, as a vector.
Array filter_gradient_rows(const GradientRecord::Term& term, Int first, Int count);
/// The elements at these ascending positions.
Array filter_gradient_at(const GradientRecord::Term& term, const Array& positions);

}  // namespace sievegrad::detail
