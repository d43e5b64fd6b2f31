#pragma once

#include <sievegrad/core/detail/view.h>

#include <span>
#include <string>
#include <vector>

namespace sievegrad::detail {

/// A shape as a matrix, with all dimensions but the last down the side, on a coarse grid.
class Picture {
 public:
  /// `positions` are row-major.
  Picture(const Shape& shape, std::span<const Int> positions, Int most_across = 160,
          Int most_down = 160);

  Int width() const { return width_; }
  Int height() const { return height_; }
  Int cell_of(Int position) const;
  /// `overlay` is more SVG, in which a cell is a unit square.
  std::string svg(std::string_view overlay = {}) const;
  std::string text() const;

 private:
  Int columns_;
  Int rows_;
  Int width_;
  Int height_;
  std::vector<int> shades_;  ///< From 0, for no entry, to 4, for as dense as any cell is.
};

}  // namespace sievegrad::detail
