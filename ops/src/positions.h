#pragma once

#include <sievegrad/autograd/detail/part.h>
#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/tensor_impl.h>

namespace sievegrad::detail {

/// The part of a strided tensor that a list of indices picks.
struct Region {
  Region(const Shape& whole, const std::vector<Index>& indices);

  std::vector<Window> windows;  ///< For the dimensions that are not taken whole.
  Shape window_shape;           ///< With size 1 where one position was picked.
  Shape shape;                  ///< Without those dimensions.
};

/// A checked int64 copy of positions below `size`; see `checked_indices`.
Array checked_positions(const Tensor& index, Int size, std::string_view what = "index");

/// The same, where negative ones count from the end.
Array positions_from_either_end(const Tensor& index, Int size);

/// `dims` in [0, rank), none of which may be named twice.
Dims distinct_dims(const Dims& dims, Int rank);
/// The dimensions below `rank` that are not among those.
Dims other_dims(const Dims& dims, Int rank);
/// `wanted`, with its -1 replaced so that it has as many elements as `shape`.
Shape with_rest_inferred(const Shape& wanted, const Shape& shape);

/// The flat position in `shape` that each element of `index` names along `dim`, as `gather` reads.
IndexMap positions_along(const Shape& shape, Int dim, const Tensor& index);

/// The values of a tensor in any layout at flat positions, as a strided tensor of `shape`.
Tensor take(const Tensor& x, const IndexMap& positions, const Shape& shape);

/// The rows of `target`, each with the last of the `rows` that `map` sends there, if any.
Array with_last_writes(const Array& target, const IndexMap& map, const Array& rows);

}  // namespace sievegrad::detail
