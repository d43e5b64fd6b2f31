#pragma once

#include <sievegrad/kernels/detail/convolution.h>

namespace sievegrad::detail {

/// What one backward pass gives a convolution's weight at every position, stored or not, in a form
/// from which parts can be computed. The weight is read as [outputs, the rest], row by row.
struct FilterGradient {
  Int width() const { return job.patches.rows() / job.groups; }
  /// These rows, as a vector.
  Array rows(Int first, Int count) const;
  /// The elements at these ascending positions.
  Array at(const Array& positions) const;

  compute::Convolution job;
  Array x;
  Array dy;
};

}  // namespace sievegrad::detail
