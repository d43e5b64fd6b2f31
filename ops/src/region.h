#pragma once

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/core/tensor.h>

namespace sievegrad::detail {

/// The part of a strided tensor that a list of indices picks.
struct Region {
  Region(const Shape& whole, const std::vector<Index>& indices);

  std::vector<Window> windows;  ///< For the dimensions that are not taken whole.
  Shape window_shape;           ///< With size 1 where one position was picked.
  Shape shape;                  ///< Without those dimensions.
};

}  // namespace sievegrad::detail
