#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/shaping.h>

namespace sievegrad {
namespace {

using namespace detail;

Shape with_rest_inferred(const Shape& wanted, const Tensor& x) {
  Shape shape = wanted;
  Int* rest = std::find(shape.begin(), shape.end(), -1);
  if (rest != shape.end()) *rest = 1;
  const bool is_valid = std::all_of(shape.begin(), shape.end(), [](Int size) { return size >= 0; });
  const Int known = is_valid ? checked_numel(shape) : 0;
  if (!is_valid ||
      (rest == shape.end() ? known != x.numel() : known == 0 || x.numel() % known != 0)) {
    fail<ShapeError>("the {} elements of shape {} do not make the shape {}.", x.numel(), x.shape(),
                     wanted);
  }
  if (rest != shape.end()) *rest = x.numel() / known;
  return shape;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  SIEVEGRAD_TRACE("reshape", reshape, x, shape);
  return enter_view("reshape", x, [&] {
    if (x.is_masked())
      return rearranged(x, [&](const Tensor& part) { return reshape(part, shape); });
    const Shape sizes = with_rest_inferred(shape, x);
    return x.is_sparse() ? sparse_reshape(x, sizes) : wrap(prim::reshape(values_of(x), sizes));
  });
}

Tensor flatten(const Tensor& x, std::int64_t start_dim, std::int64_t end_dim) {
  SIEVEGRAD_TRACE("flatten", flatten, x, start_dim, end_dim);
  return enter_view("flatten", x, [&] {
    Shape shape = x.dim() == 0 ? Shape(1) : x.shape();
    const Int first = wrap_dim(start_dim, shape.size());
    const Int last = wrap_dim(end_dim, shape.size());
    if (first > last) fail<ValueError>("start_dim {} comes after end_dim {}.", start_dim, end_dim);
    shape[first] = product(shape, first, last + 1);
    for (Int d = last; d > first; --d) shape.erase(d);
    return reshape(x, shape);
  });
}

Tensor squeeze(const Tensor& x, std::optional<std::int64_t> dim) {
  SIEVEGRAD_TRACE("squeeze", squeeze, x, dim);
  return enter_view("squeeze", x, [&] {
    if (x.is_masked()) return rearranged(x, [&](const Tensor& part) { return squeeze(part, dim); });
    const Int only = wrap_dim(dim.value_or(0), std::max<Int>(x.dim(), 1));
    Tensor result = reshape(x, x.shape());
    for (Int d = x.dim() - 1; d >= 0; --d) {
      if (x.size(d) != 1 || (dim && d != only)) continue;
      Shape shape = result.shape();
      shape.erase(d);
      result = result.is_sparse() ? sparse_squeeze(result, d) : reshape(result, shape);
    }
    return result;
  });
}

Tensor unsqueeze(const Tensor& x, std::int64_t dim) {
  SIEVEGRAD_TRACE("unsqueeze", unsqueeze, x, dim);
  return enter_view("unsqueeze", x, [&] {
    Shape shape = x.shape();
    shape.insert(wrap_dim(dim, shape.size() + 1), 1);
    return reshape(x, shape);
  });
}

Tensor expand(const Tensor& x, const Shape& shape) {
  SIEVEGRAD_TRACE("expand", expand, x, shape);
  return enter_view("expand", x, [&] {
    if (x.is_masked())
      return rearranged(x, [&](const Tensor& part) { return expand(part, shape); });
    Shape sizes = shape;
    for (Int back = 1; back <= std::min(x.dim(), shape.size()); ++back) {
      if (Int& size = sizes[shape.size() - back]; size == -1) size = x.size(-back);
    }
    if (!x.is_sparse()) return wrap(prim::expand(values_of(x), sizes));
    if (broadcast_shapes(x.shape(), sizes) != sizes) {
      fail<ShapeError>("shape {} does not broadcast to {}.", x.shape(), sizes);
    }
    const Pattern pattern = expanded(pattern_of(x), sizes);
    return wrap(values_on(pattern, x), pattern);
  });
}

Tensor transpose(const Tensor& x, std::int64_t dim0, std::int64_t dim1) {
  SIEVEGRAD_TRACE("transpose", transpose, x, dim0, dim1);
  return enter_view("transpose", x, [&] {
    Dims order = dims_below(x.dim());
    const Int rank = std::max<Int>(x.dim(), 1);
    std::swap(order[wrap_dim(dim0, rank)], order[wrap_dim(dim1, rank)]);
    return permute(x, order);
  });
}

Tensor permute(const Tensor& x, const Dims& dims) {
  SIEVEGRAD_TRACE("permute", permute, x, dims);
  return enter_view("permute", x, [&] {
    if (x.is_masked())
      return rearranged(x, [&](const Tensor& part) { return permute(part, dims); });
    Dims order;
    for (const Int dim : dims) order.push_back(wrap_dim(dim, x.dim()));
    for (Int d = 0; d < x.dim(); ++d) {
      if (std::count(order.begin(), order.end(), d) != 1) {
        fail<ValueError>("{} must name each dimension of shape {} once.", dims, x.shape());
      }
    }
    return x.is_sparse() ? sparse_permute(x, order) : wrap(prim::permute(values_of(x), order));
  });
}

Tensor Tensor::t() const {
  SIEVEGRAD_TRACE("t", &Tensor::t, *this);
  return enter_view("t", *this, [&] {
    if (dim() > 2) fail<ShapeError>("shape {} is not a matrix. Use transpose.", shape());
    return transpose(*this, 0, -1);
  });
}

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim) {
  SIEVEGRAD_TRACE("cat", cat, tensors, dim);
  return enter_with_all("cat", tensors, [&] {
    if (std::ranges::any_of(tensors, &Tensor::is_masked)) {
      return rearranged(tensors, [&](const std::vector<Tensor>& parts) { return cat(parts, dim); });
    }
    const Int along = wrap_dim(dim, tensors[0].dim());
    DType dtype = tensors[0].dtype();
    Int length = 0;
    for (const Tensor& x : tensors) {
      Shape expected = tensors[0].shape();
      if (x.dim() == expected.size()) expected[along] = x.size(along);
      if (x.shape() != expected || __builtin_add_overflow(length, expected[along], &length)) {
        fail<ShapeError>("shapes {} and {} may differ only in dimension {}.", tensors[0].shape(),
                         x.shape(), along);
      }
      dtype = promote_types(dtype, x.dtype());
    }
    if (std::ranges::any_of(tensors, &Tensor::is_sparse)) {
      Shape shape = tensors[0].shape();
      shape[along] = length;
      return sparse_cat(tensors, along, shape, dtype);
    }
    std::vector<Array> parts;
    parts.reserve(tensors.size());
    for (const Tensor& x : tensors) parts.push_back(prim::cast(values_of(x), dtype));
    return wrap(prim::concat(parts, along));
  });
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim) {
  SIEVEGRAD_TRACE("stack", stack, tensors, dim);
  return enter_with_all("stack", tensors, [&] {
    std::vector<Tensor> layers;
    layers.reserve(tensors.size());
    for (const Tensor& x : tensors) {
      check_same_shape(tensors[0], x);
      layers.push_back(unsqueeze(x, dim));
    }
    return cat(layers, dim);
  });
}

}  // namespace sievegrad
