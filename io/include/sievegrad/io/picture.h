#pragma once

// A tensor's pattern as a matrix, with all dimensions but the last down the side. It shows the
// stored entries of a sparse tensor, the present ones of a masked tensor, and else the nonzeros.
// Where a cell covers several positions, it is darker for more entries.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// Draws a whole SVG image, of at most 160 x 160 cells.
std::string pattern_svg(const Tensor& x);

/// Draws framed lines of UTF-8 for a terminal, of at most 64 x 32 cells.
std::string pattern_text(const Tensor& x);

}  // namespace sievegrad::io
#pragma GCC visibility pop
