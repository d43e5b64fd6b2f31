#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/sparse/detail/shaping.h>

#include "positions.h"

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

Tensor index_along(const Tensor& x, Int dim, const Index& index) {
  std::vector<Index> indices(wrap_dim(dim, x.dim()), Slice{});
  indices.push_back(index);
  return x.index(indices);
}

Prediction region_shape(ShapeQuery& query) {
  const Sizes& given = query.shape();
  const Sizes indices = query.step.sizes("indices");
  Prediction shape;
  Int d = 0;
  for (auto index = indices.begin(); index != indices.end(); index += 4, ++d) {
    if (*index == 1) continue;  // A position drops its dimension.
    const Sizes bounds(index + 1, index + 4);
    const bool is_fixed = given[d].is_constant() && are_constant(bounds);
    shape.push_back(bounds == Sizes{0, INT64_MAX, 1} ? given[d]
                    : is_fixed ? std::optional(query.traced.shape[shape.size()])
                               : std::nullopt);
  }
  return shape + known(given, d);
}

Prediction narrowed_shape(ShapeQuery& query) {
  return query.resized(query.step.sizes("length")[0]);
}

Prediction selected_shape(ShapeQuery& query) {
  return query.resized(program::product_of(query.shape(1)));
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

const Operation index_op(as_function<&Tensor::index>, "index(input, indices)",
                         "input[indices], for positions and slices.", region_shape, tags::View,
                         in::Nowhere);
Tensor Tensor::index(const std::vector<Index>& indices) const {
  return index_op.call(*this, indices, [&] {
    const Region region(shape(), indices);
    if (holds_rows(*this)) {
      if (const Tensor packed = slice_packed(*this, region.windows); packed.defined())
        return reshape(packed, region.shape);
    }
    if (is_masked())
      return rearranged(*this, [&](const Tensor& part) { return part.index(indices); });
    if (is_sparse()) return copy_region(*this, region, indices);
    Array picked = values_of(*this);
    for (const Window& window : region.windows) picked = prim::slice(picked, window);
    return wrap(prim::reshape(picked, region.shape));
  });
}

Tensor Tensor::operator[](std::int64_t position) const { return index({position}); }

const Operation slice_op(slice, "slice(input, dim, start=None, stop=None, step=None)",
                         "Python's slicing along dim.", shapes::cut, tags::View, in::Nowhere);
Tensor slice(const Tensor& x, std::int64_t dim, const Slice& range) {
  return slice_op.call(x, dim, range, [&] { return index_along(x, dim, range); });
}

const Operation select_op(select, "select(input, dim, index)",
                          "One position, without its dimension. A view of a strided tensor.",
                          shapes::without_dim, tags::View);
Tensor select(const Tensor& x, std::int64_t dim, std::int64_t position) {
  return select_op.call(x, dim, position, [&] { return index_along(x, dim, position); });
}

const Operation narrow_op(narrow, "narrow(input, dim, start, length)",
                          "length positions from start. A view of a strided tensor.",
                          narrowed_shape, tags::View);
Tensor narrow(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t length) {
  return narrow_op.call(x, dim, start, length, [&] {
    const Int size = x.size(dim);
    const Int first = start < 0 ? start + size : start;
    if (first < 0 || length < 0 || length > size - first) {
      fail<IndexError>("{} positions from {} do not fit dimension {}, of size {}.", length, start,
                       dim, size);
    }
    return slice(x, dim, {.start = first, .stop = first + length});
  });
}

const Operation index_select_op(index_select, "index_select(input, dim, index)",
                                "A copy of the positions along dim that index lists.",
                                selected_shape);
Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index) {
  return index_select_op.call(x, dim, index, [&] {
    const Int along = wrap_dim(dim, x.dim());
    if (index.is_masked() && index.dim() == 1 && !index.is_sparse() && !x.is_sparse()) {
      const Shape line = joined(index.size(0), padded({}, x.dim() - along - 1));
      return attach_mask(index_select(x, dim, zero_filled(index)),
                         wrap(compute::reshape(mask_of(index), line)));
    }
    if (const std::optional rows = Rows::of(x, along)) {
      return rows->mapped(x,
                          [&](const Tensor& part) { return index_select(part, along + 1, index); });
    }
    if (x.is_masked()) {
      return rearranged_along({x}, along, [&](const std::vector<Tensor>& parts) {
        return index_select(parts[0], dim, index);
      });
    }
    if (index.dim() > 1) {
      fail<ShapeError>("the index has shape {}, but must be a vector. Flatten it.", index.shape());
    }
    const Array positions = checked_indices(compute::reshape(strided_values(index), index.numel()),
                                            x.size(along), "index");
    if (x.is_sparse()) return sparse_index_select(x, along, positions);
    const IndexMap map(positions, x.size(along), IndexMap::Sources::MayRepeat);
    return wrap(prim::gather(values_of(x), map, along));
  });
}

}  // namespace sievegrad
