#pragma once

// Any pattern as a plain matrix of scalars, which is all that the kernels take. These plans are
// kept with the pattern.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/pattern.h>

namespace sievegrad::detail {

struct MatrixPlan {
  Pattern matrix;
  /// For each of its entries, the position in the flat values. Undefined if that is its own.
  IndexMap order;
};

/// The last two dimensions as a matrix, or with `swapped` its transpose. The items of a batch lie
/// one below another. Each takes the columns of its own item of `other_batch`, whose sizes are the
/// batch's or 1; with the whole batch, the matrix is block-diagonal.
MatrixPlan matrix_plan(const Pattern& pattern, const Shape& other_batch = {}, bool swapped = false);

/// A CSR matrix with a row for each line along `dim`. It may leave out lines that store nothing.
MatrixPlan lines_along(const Pattern& pattern, Int dim);

}  // namespace sievegrad::detail
