#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/io/detail/picture.h>
#include <sievegrad/io/picture.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

constexpr int darkest_shade = 4;

/// floor(a b / c), without overflow.
Int scaled_down(Int a, Int b, Int c) {
  return static_cast<Int>(static_cast<__int128_t>(a) * b / c);
}

/// How many of `size` positions fall into one of `cells`.
double cell_span(Int cell, Int cells, Int size) {
  const auto start = [&](Int at) { return size - scaled_down(cells - at, size, cells); };
  return static_cast<double>(start(cell + 1) - start(cell));
}

Array shown_positions(const Tensor& x) {
  const Array& values = raw_values(x);
  if (!x.is_sparse()) {
    return compute::nonzero(x.is_masked() ? mask_of(x)
                                          : compute::compare(CompareOp::NotEqual, values, 0));
  }
  const Array stored = ravel(coordinates(pattern_of(x)), x.shape());
  return x.is_masked() ? compute::gather(stored, compute::nonzero(mask_of(x))) : stored;
}

Picture picture_of(const Tensor& x, Int most_across, Int most_down) {
  refuse_in_trace({}, Escape::Value);
  const Array positions = compute::contiguous(compute::transfer(shown_positions(x), cpu));
  return {x.shape(), std::span(positions.view().as<Int>(), positions.numel()), most_across,
          most_down};
}

}  // namespace

Picture::Picture(const Shape& shape, std::span<const Int> positions, Int most_across, Int most_down)
    : columns_(shape.empty() ? 1 : std::max<Int>(shape.back(), 1)),
      rows_(std::max<Int>(checked_numel(shape) / columns_, 1)) {
  // Both sides shrink alike, until a thin one is down to a few cells.
  const Int longest = std::max(rows_, columns_);
  const auto cells = [&](Int size, Int most) {
    return std::min(size, std::max(scaled_down(size, most, longest), most / 8));
  };
  width_ = cells(columns_, most_across);
  height_ = cells(rows_, most_down);
  std::vector<double> densities(width_ * height_);
  for (const Int position : positions) ++densities[cell_of(position)];
  for (Int cell = 0; cell < std::ssize(densities); ++cell) {
    densities[cell] /=
        cell_span(cell / width_, height_, rows_) * cell_span(cell % width_, width_, columns_);
  }
  const double densest = std::ranges::max(densities);
  for (const double density : densities) {
    shades_.push_back(
        density == 0 ? 0 : static_cast<int>(std::ceil(darkest_shade * density / densest)));
  }
}

Int Picture::cell_of(Int position) const {
  return scaled_down(position / columns_, height_, rows_) * width_ +
         scaled_down(position % columns_, width_, columns_);
}

std::string Picture::svg(std::string_view overlay) const {
  constexpr std::array fills{"", "#c3d5e6", "#8cadcc", "#5382b0", "#1f4e79"};
  std::string paths;
  for (int shade = 1; shade <= darkest_shade; ++shade) {
    std::string runs;
    for (Int cell = 0; cell < std::ssize(shades_); ++cell) {
      if (shades_[cell] != shade) continue;
      const Int first = cell;
      while ((cell + 1) % width_ != 0 && shades_[cell + 1] == shade) ++cell;
      runs += fmt::format("M{0} {1}h{2}v1h-{2}z", first % width_, first / width_, cell + 1 - first);
    }
    if (!runs.empty()) paths += fmt::format(R"(<path fill="{}" d="{}"/>)", fills.at(shade), runs);
  }
  const Int pixels = std::min<Int>(320 / std::max(width_, height_), 24);
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="pattern" width="{0}" )"
      R"(height="{1}" viewBox="0 0 {2} {3}"><g shape-rendering="crispEdges"><rect width="{2}" )"
      R"(height="{3}" fill="#f3f5f7"/>{4}</g>{5}</svg>)",
      width_ * pixels, height_ * pixels, width_, height_, paths, overlay);
}

std::string Picture::text() const {
  constexpr std::array glyphs{" ", "░", "▒", "▓", "█"};
  std::string edge;
  for (Int across = 0; across < width_; ++across) edge += "─";
  std::string lines = "┌" + edge + "┐\n";
  for (Int down = 0; down < height_; ++down) {
    lines += "│";
    for (Int across = 0; across < width_; ++across)
      lines += glyphs.at(shades_[down * width_ + across]);
    lines += "│\n";
  }
  return lines + "└" + edge + "┘";
}

}  // namespace sievegrad::detail

namespace sievegrad::io {

std::string pattern_svg(const Tensor& x) {
  const detail::ErrorScope scope("pattern_svg");
  return detail::picture_of(x, 160, 160).svg();
}

std::string pattern_text(const Tensor& x) {
  const detail::ErrorScope scope("pattern_text");
  return detail::picture_of(x, 64, 32).text();
}

}  // namespace sievegrad::io
