#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/canvas.h>

#include <numeric>
#include <span>

namespace sievegrad::detail {
namespace {

/// One side of one item: the lines that it has alone, and where their results belong.
class ItemSide {
 public:
  /// `lines` are the present pixels' coordinates. With `keeps_holes`, those between them count too.
  ItemSide(std::vector<Int> lines, const Sliding& sliding, Int padding, bool keeps_holes)
      : lines_(std::move(lines)), sliding_(sliding), padding_(padding) {
    std::ranges::sort(lines_);
    lines_.erase(std::unique(lines_.begin(), lines_.end()), lines_.end());
    if (!keeps_holes) return;
    lines_.resize(lines_.back() - lines_[0] + 1);
    std::iota(lines_.begin(), lines_.end(), lines_[0]);
  }

  Int span() const { return (sliding_.kernel - 1) * sliding_.dilation + 1; }
  Int padded_size() const { return std::ssize(lines_) + padding_; }
  Int results() const {
    return padded_size() < span() ? 0 : (padded_size() - span()) / sliding_.stride + 1;
  }
  /// A line's position in the item alone.
  Int rank_of(Int line) const { return std::ranges::lower_bound(lines_, line) - lines_.begin(); }
  /// A result moves on by the absent lines before its last tap.
  Int place_of(Int result) const {
    const Int last_tap = std::clamp<Int>(result * sliding_.stride - sliding_.padding + span() - 1,
                                         0, std::ssize(lines_) - 1);
    return result + (lines_[last_tap] - last_tap) / sliding_.stride;
  }

 private:
  std::vector<Int> lines_;
  Sliding sliding_;
  Int padding_;
};

struct CanvasItem {
  Int number;
  std::span<const Int> pixels;  ///< Their row-major positions in the batch.
  ItemSide down, across;
  Int start;  ///< Its first column on the canvas, which is a multiple of the stride.
};

/// Where the items lie.
struct Canvas {
  Canvas(std::span<const Int> pixels, const Patches& given, const Shape& paddings)
      : patches(given) {
    const auto is_kept = [](const Sliding& side) {
      return side.stride == 1 && side.steps == side.size;
    };
    keeps_sides = is_kept(patches.down) && is_kept(patches.across);
    const Int area = patches.down.size * patches.across.size;
    while (!pixels.empty()) {
      const Int number = pixels[0] / area;
      const std::span own(pixels.begin(), std::ranges::lower_bound(pixels, (number + 1) * area));
      pixels = pixels.subspan(own.size());
      std::vector<Int> rows, columns;
      for (const Int pixel : own) {
        rows.push_back(row_of(pixel));
        columns.push_back(column_of(pixel));
      }
      const CanvasItem& item = items.emplace_back(
          CanvasItem{number,
                     own,
                     {std::move(rows), patches.down, paddings[0], keeps_sides},
                     {std::move(columns), patches.across, paddings[1], keeps_sides},
                     width});
      const Int stride = patches.across.stride;
      height = std::max(height, item.down.padded_size());
      width += (item.across.padded_size() + stride - 1) / stride * stride;
    }
    // The kernel must fit even where no item has a result.
    height = std::max(height, (patches.down.kernel - 1) * patches.down.dilation + 1);
    width = std::max(width, (patches.across.kernel - 1) * patches.across.dilation + 1);
  }

  Int row_of(Int pixel) const { return pixel / patches.across.size % patches.down.size; }
  Int column_of(Int pixel) const { return pixel % patches.across.size; }

  /// Each present pixel's position in an image that is `across` wide, moved on by `offset`.
  std::vector<Int> places(Int across, Int offset) const {
    std::vector<Int> found;
    for (const CanvasItem& item : items) {
      for (const Int pixel : item.pixels) {
        found.push_back(offset + item.down.rank_of(row_of(pixel)) * across + item.start +
                        item.across.rank_of(column_of(pixel)));
      }
    }
    return found;
  }

  /// Each result's position on the convolved canvas, which is `across` wide, and in the batch.
  std::array<std::vector<Int>, 2> results(Int across) const {
    std::vector<Int> sources, targets;
    for (const CanvasItem& item : items) {
      for (Int i = 0; i < item.down.results(); ++i) {
        const Int row = item.number * patches.down.steps + item.down.place_of(i);
        for (Int j = 0; j < item.across.results(); ++j) {
          sources.push_back(i * across + item.start / patches.across.stride + j);
          targets.push_back(row * patches.across.steps + item.across.place_of(j));
        }
      }
    }
    return {std::move(sources), std::move(targets)};
  }

  Patches patches;
  bool keeps_sides;
  std::vector<CanvasItem> items;
  Int height = 0;
  Int width = 0;
};

}  // namespace

Tensor convolve_on_canvas(const Tensor& images, const Patches& patches, const Shape& paddings,
                          const std::function<Array(const Array&)>& convolve) {
  const Device device = images.device();
  const auto map_of = [&](const std::vector<Int>& positions, Int count) {
    return IndexMap(compute::from_host(positions.data(), std::ssize(positions), int64, device),
                    count, IndexMap::Sources::Distinct);
  };
  const Dims pixel_dims{0, 2, 3};
  const Rows rows = Rows::along(mask_of(images), pixel_dims);
  const Rows::Sorted sorted = rows.sorted(pixel_dims);
  const std::vector<Int> pixels = sorted.positions_on_host();
  const Canvas canvas(pixels, patches, paddings);

  const Array present = prim::reshape(prim::gather(rows.read(images), sorted.order),
                                      {rows.count(), patches.channels});
  const Int corner = patches.down.padding * canvas.width + patches.across.padding;
  const Array laid = prim::segment_sum(
      present,
      map_of(canvas.places(canvas.width, corner), checked_numel({canvas.height, canvas.width})));
  const Array sums = convolve(
      prim::reshape(prim::transpose(laid), {1, patches.channels, canvas.height, canvas.width}));

  const Int area = sums.size(2) * sums.size(3);
  const auto picked = [&](const std::vector<Int>& sources) {
    const Array by_pixel = prim::transpose(prim::reshape(sums, {sums.size(1), area}));
    return prim::reshape(prim::gather(by_pixel, map_of(sources, area)),
                         {std::ssize(sources), 1, sums.size(1), 1, 1});
  };
  if (canvas.keeps_sides) {
    return rows.packed(prim::segment_sum(picked(canvas.places(sums.size(3), 0)), sorted.order));
  }
  const auto [sources, targets] = canvas.results(sums.size(3));
  return Rows::at(targets, {patches.batch, 1, patches.down.steps, patches.across.steps}, device)
      .packed(picked(sources));
}

}  // namespace sievegrad::detail
