#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>

#include <algorithm>

namespace sievegrad {

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace sievegrad

namespace sievegrad::detail {

Int checked_numel(const Shape& shape) {
  Int nonzero_product = 1;  // Strides are products of sizes even where one size is 0.
  for (const Int size : shape) {
    if (size < 0) fail<ShapeError>("the shape {} has a negative size.", shape);
    if (__builtin_mul_overflow(nonzero_product, std::max<Int>(size, 1), &nonzero_product)) {
      fail<ShapeError>("the shape {} has 2^63 elements or more. Use smaller sizes.", shape);
    }
  }
  return product(shape, 0, shape.size());
}

Int product(const Shape& shape, Int first, Int last) {
  Int count = 1;
  for (Int d = first; d < last; ++d) count *= shape[d];
  return count;
}

Shape part_of(const Shape& shape, Int first, Int last) {
  return Shape(shape.begin() + first, shape.begin() + last);
}

Shape joined(Shape first, const Shape& second) {
  for (const Int size : second) first.push_back(size);
  return first;
}

Shape padded(Shape shape, Int rank) {
  while (shape.size() < rank) shape.insert(0, 1);
  return shape;
}

Shape permuted(const Shape& shape, const Dims& order) {
  Shape sizes;
  for (const Int dim : order) sizes.push_back(shape[dim]);
  return sizes;
}

Dims inverse_permutation(const Dims& order) {
  Dims inverse = order;
  for (Int d = 0; d < order.size(); ++d) inverse[order[d]] = d;
  return inverse;
}

Dims dims_below(Int rank) {
  Dims dims;
  for (Int d = 0; d < rank; ++d) dims.push_back(d);
  return dims;
}

Shape index_at(Int position, const Shape& shape) {
  Shape index = shape;
  for (Int d = shape.size() - 1; d >= 0; position /= shape[d--]) index[d] = position % shape[d];
  return index;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  Int stride = 1;
  for (Int d = shape.size() - 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= std::max<Int>(shape[d], 1);
  }
  return strides;
}

Int wrap_dim(Int dim, Int rank) {
  if (dim < -rank || dim >= rank) {
    fail<IndexError>("dimension {} is out of range for {} dimensions.", dim, rank);
  }
  return dim < 0 ? dim + rank : dim;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape common = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (Int d = 0; d < shorter.size(); ++d) {
    Int& size = common[common.size() - shorter.size() + d];
    if (size == 1) size = shorter[d];
    if (shorter[d] != 1 && shorter[d] != size) {
      fail<ShapeError>(
          "shapes {} and {} do not broadcast: from the right, sizes must be equal or 1.", a, b);
    }
  }
  return common;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](Int size, Int wanted) { return size == 1 || size == wanted; });
}

std::optional<Shape> reshaped_strides(const View& view, const Shape& shape) {
  Shape strides = contiguous_strides(shape);
  if (view.is_contiguous()) return strides;
  // From the last dimension on, new sizes are cut from runs of evenly spaced elements.
  Int source = view.shape.size();
  Int run = 1;
  Int stride = 1;
  for (Int d = shape.size() - 1; d >= 0; --d) {
    while (run % shape[d] != 0) {
      if (view.shape[--source] == 1) continue;
      if (run == 1) stride = view.strides[source];
      if (view.strides[source] != stride * run) return std::nullopt;
      run *= view.shape[source];
    }
    strides[d] = stride;
    stride *= shape[d];
    run /= shape[d];
  }
  return strides;
}

Int extent(const View& view) {
  if (view.numel() == 0) return 0;
  Int last = 0;
  for (Int d = 0; d < view.shape.size(); ++d) last += (view.shape[d] - 1) * view.strides[d];
  return last + 1;
}

bool is_packed(const View& view) {
  return view.is_contiguous() || (extent(view) == view.numel() && !may_repeat_elements(view));
}

bool may_repeat_elements(const View& view) {
  if (view.is_contiguous()) return false;
  // Each dimension must step over everything that the finer ones reach.
  for (Int d = 0; d < view.shape.size(); ++d) {
    Int reach = 0;
    for (Int other = 0; other < view.shape.size(); ++other) {
      if (other != d && view.strides[other] <= view.strides[d]) {
        reach += (view.shape[other] - 1) * view.strides[other];
      }
    }
    if (view.shape[d] > 1 && view.strides[d] <= reach) return true;
  }
  return false;
}

bool is_same_view(const View& a, const View& b) {
  if (a.data != b.data || a.shape != b.shape) return false;
  for (Int d = 0; d < a.shape.size(); ++d) {
    if (a.shape[d] > 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

bool may_overlap(const View& a, const View& b) {
  const auto first = [](const View& view) { return reinterpret_cast<std::intptr_t>(view.data); };
  const auto last = [&](const View& view) {
    return first(view) + extent(view) * element_size(view.dtype);
  };
  return first(a) < last(b) && first(b) < last(a);
}

}  // namespace sievegrad::detail
