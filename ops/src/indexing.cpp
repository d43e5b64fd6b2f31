#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/sparse/detail/shaping.h>

#include "region.h"

namespace sievegrad {

using namespace detail;

namespace {

Window window_at(Int position, Int dim, Int size) {
  if (position < -size || position >= size) {
    fail<IndexError>("position {} is out of range for dimension {}, of size {}.", position, dim,
                     size);
  }
  return {
      .dim = dim, .size = size, .start = position < 0 ? position + size : position, .length = 1};
}

Window window_over(const Slice& range, Int dim, Int size) {
  if (range.step < 1) fail<ValueError>("the step is {}, but must be at least 1.", range.step);
  const auto clip = [size](Int bound) {
    return std::clamp<Int>(bound < 0 ? bound + size : bound, 0, size);
  };
  const Int start = clip(range.start);
  const Int span = clip(range.stop) - start;
  return {.dim = dim,
          .size = size,
          .start = start,
          .length = span <= 0 ? 0 : (span - 1) / range.step + 1,
          .step = range.step};
}

Tensor copy_region(const Tensor& x, const Region& region, const std::vector<Index>& indices) {
  Tensor picked = region.windows.empty() ? x.clone() : x;
  std::vector<Window> windows = region.windows;
  // A slice of the outermost dimension costs its own entries, and leaves fewer for the others.
  const Int outermost = outermost_dim(pattern_of(x).form());
  std::ranges::stable_partition(windows,
                                [&](const Window& along) { return along.dim == outermost; });
  for (const Window& window : windows) picked = sparse_slice(picked, window);
  for (Int d = std::ssize(indices) - 1; d >= 0; --d) {
    if (indices[d].position()) picked = squeeze(picked, d);
  }
  return picked;
}

Tensor index_along(std::string_view name, const Tensor& x, Int dim, const Index& index) {
  return enter_view(name, x, [&] {
    std::vector<Index> indices(wrap_dim(dim, x.dim()), Slice{});
    indices.push_back(index);
    return x.index(indices);
  });
}

}  // namespace

Region::Region(const Shape& whole, const std::vector<Index>& indices) {
  if (std::ssize(indices) > whole.size()) {
    fail<IndexError>("{} indices are too many for the shape {}.", indices.size(), whole);
  }
  for (Int d = 0; d < whole.size(); ++d) {
    const Index index = d < std::ssize(indices) ? indices[d] : Slice{};
    const std::optional<Int>& position = index.position();
    const Window window =
        position ? window_at(*position, d, whole[d]) : window_over(index.slice(), d, whole[d]);
    if (window.length != window.size) windows.push_back(window);
    window_shape.push_back(window.length);
    if (!position) shape.push_back(window.length);
  }
}

Tensor Tensor::index(const std::vector<Index>& indices) const {
  SIEVEGRAD_TRACE("index", &Tensor::index, *this, indices);
  return enter_view("index", *this, [&] {
    if (is_masked())
      return rearranged(*this, [&](const Tensor& part) { return part.index(indices); });
    const Region region(shape(), indices);
    if (is_sparse()) return copy_region(*this, region, indices);
    Array picked = values_of(*this);
    for (const Window& window : region.windows) picked = prim::slice(picked, window);
    return wrap(prim::reshape(picked, region.shape));
  });
}

Tensor Tensor::operator[](std::int64_t position) const { return index({position}); }

Tensor slice(const Tensor& x, std::int64_t dim, const Slice& range) {
  SIEVEGRAD_TRACE("slice", slice, x, dim, range);
  return index_along("slice", x, dim, range);
}

Tensor select(const Tensor& x, std::int64_t dim, std::int64_t position) {
  SIEVEGRAD_TRACE("select", select, x, dim, position);
  return index_along("select", x, dim, position);
}

Tensor narrow(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t length) {
  SIEVEGRAD_TRACE("narrow", narrow, x, dim, start, length);
  return enter_view("narrow", x, [&] {
    const Int size = x.size(dim);
    const Int first = start < 0 ? start + size : start;
    if (first < 0 || length < 0 || length > size - first) {
      fail<IndexError>("{} positions from {} do not fit dimension {}, of size {}.", length, start,
                       dim, size);
    }
    return slice(x, dim, {.start = first, .stop = first + length});
  });
}

Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index) {
  SIEVEGRAD_TRACE("index_select", index_select, x, dim, index);
  return enter("index_select", {x, index}, [&] {
    if (x.is_masked())
      return rearranged(x, [&](const Tensor& part) { return index_select(part, dim, index); });
    const Int along = wrap_dim(dim, x.dim());
    if (index.dim() > 1) {
      fail<ShapeError>("the index has shape {}, but must be a vector. Flatten it.", index.shape());
    }
    const Array positions =
        compute::reshape(copy_indices(strided_values(index), "the index"), index.numel());
    check_index_range(positions, x.size(along), "index");
    if (x.is_sparse()) return sparse_index_select(x, along, positions);
    const IndexMap map(positions, x.size(along), IndexMap::Sources::MayRepeat);
    return wrap(prim::gather(values_of(x), map, along));
  });
}

}  // namespace sievegrad
