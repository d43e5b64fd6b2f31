#pragma once

#include <sievegrad/core/detail/array.h>

#include <vector>

namespace sievegrad::detail {

/// `count` points, as one int64 vector for each dimension. Nothing writes to the vectors.
struct Coordinates {
  std::vector<Array> along;
  Int count = 0;
  Device device{};

  Int rank() const { return std::ssize(along); }
  /// The points at `positions`.
  Coordinates picked(const Array& positions) const;
  Coordinates permuted(const Dims& order) const;
  /// With zeros in front, up to `new_rank` dimensions.
  Coordinates padded(Int new_rank) const;
};

/// Row-major positions in `shape`, which is matched from the last dimension. As in broadcasting,
/// a dimension of size 1 ignores its coordinates.
Array ravel(const Coordinates& at, const Shape& shape);
Coordinates unravel(const Array& positions, const Shape& shape);

/// The rows of a [rank, count] array, and the reverse.
Coordinates unstacked(const Array& indices);
Array stacked(const Coordinates& at);

/// A copy of each point of a tensor of shape `from` for each place that it takes in `to`.
Coordinates broadcast(const Coordinates& at, const Shape& from, const Shape& to);

/// A bit for each size that is not 1: what tells plans for different broadcasts apart.
Int broadcast_variant(const Shape& shape);

}  // namespace sievegrad::detail
