#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/shaping.h>

#include "positions.h"

namespace sievegrad {
namespace {

using namespace detail;

Tensor masked_cat(const std::vector<Tensor>& tensors, Int dim) {
  const std::optional rows = Rows::of(tensors[0], dim);
  if (rows && std::ranges::all_of(tensors, [&](const Tensor& x) {
        return x.is_masked() && !x.is_sparse() && rows->is_mask(mask_of(x));
      })) {
    std::vector<Tensor> parts(tensors.size());
    std::ranges::transform(tensors, parts.begin(),
                           [&](const Tensor& x) { return wrap(rows->gathered(x)); });
    return rows->packed(values_of(cat(parts, dim + 1)));
  }
  return rearranged_along(tensors, dim,
                          [&](const std::vector<Tensor>& parts) { return cat(parts, dim); });
}

/// PyTorch code starts from an empty vector, and joins tensors of any shape to it. This is
/// undefined for any other call.
Tensor cat_without_empty_vectors(const std::vector<Tensor>& tensors, Int dim) {
  const auto is_empty_vector = [](const Tensor& x) {
    return x.dim() == 1 && x.is_size_known(0) && x.size(0) == 0;
  };
  if (std::ranges::none_of(tensors, is_empty_vector) ||
      std::ranges::all_of(tensors, [](const Tensor& x) { return x.dim() <= 1; })) {
    return {};
  }
  DType dtype = tensors[0].dtype();
  for (const Tensor& x : tensors) dtype = promote_types(dtype, x.dtype());
  std::vector<Tensor> others = tensors;
  std::erase_if(others, is_empty_vector);
  return cat(others, dim).to(dtype);
}

Prediction flattened_shape(ShapeQuery& query) {
  if (query.rank() == 0) return {};
  const Sizes& given = query.shape();
  const Int first = query.dim("start_dim");
  const Int end = query.dim("end_dim") + 1;
  return known(given, 0, query.rank() - first) +
         Prediction{program::product_of({given.begin() + first, given.begin() + end})} +
         known(given, end);
}

Prediction expanded_shape(ShapeQuery& query) {
  Sizes wanted = query.step.sizes("shape");
  const Sizes& given = query.shape();
  for (std::size_t back = 1; back <= given.size(); ++back) {
    if (Size& size = wanted[wanted.size() - back]; size == -1) size = given[given.size() - back];
  }
  return known(wanted);
}

Prediction squeezed_shape(ShapeQuery& query) {
  if (query.step.sizes("dim").empty() || query.traced.rank() == query.rank()) return {};
  const std::vector<bool> is_named = query.step.reduced_dims(query.rank());
  Prediction shape;
  for (Int d = 0; d < query.rank(); ++d) {
    if (!is_named[d] || query.shape()[d].example() != 1) shape.emplace_back(query.shape()[d]);
  }
  return shape;
}

Prediction joined_shape(ShapeQuery& query) {
  std::erase_if(query.operands,
                [&](const program::Type* part) { return part->rank() != query.traced.rank(); });
  Size length;
  for (const program::Type* part : query.operands) length = length + part->shape[query.dim()];
  return query.resized(length);
}

}  // namespace

const Operation reshape_op(reshape, "reshape(input, *shape)",
                           "The same elements in another shape, in which -1 stands for the rest.",
                           shapes::reshaped, tags::View);
Tensor reshape(const Tensor& x, const Shape& shape) {
  return reshape_op.call(x, shape, [&] {
    const Shape sizes = with_rest_inferred(shape, x.shape());
    if (holds_rows(x)) {
      if (Tensor packed = reshape_packed(x, sizes); packed.defined()) return packed;
    }
    if (x.is_masked())
      return rearranged(x, [&](const Tensor& part) { return reshape(part, sizes); });
    return x.is_sparse() ? sparse_reshape(x, sizes) : wrap(prim::reshape(values_of(x), sizes));
  });
}

const Operation view_op(sievegrad::view, "view(input, *shape)", "reshape, refusing to copy.",
                        shapes::reshaped, tags::View, in::Method);
Tensor view(const Tensor& x, const Shape& shape) {
  return view_op.call(x, shape, [&] {
    Tensor shown = reshape(x, shape);
    if (holds_rows(shown) ? !will_share_memory(shown, x)
                          : value_count(shown) > 0 &&
                                raw_values(shown).view().data != raw_values(x).view().data) {
      fail<ShapeError>("this {} tensor cannot show the shape {} without a copy. Use reshape.",
                       x.layout(), shape);
    }
    return shown;
  });
}

const Operation flatten_op(flatten, "flatten(input, start_dim=0, end_dim=-1)",
                           "Merges the dimensions from start_dim to end_dim.", flattened_shape,
                           tags::View, Domain::All);
Tensor flatten(const Tensor& x, std::int64_t start_dim, std::int64_t end_dim) {
  return flatten_op.call(x, start_dim, end_dim, [&] {
    Shape shape = x.dim() == 0 ? Shape(1) : x.shape();
    const Int first = wrap_dim(start_dim, shape.size());
    const Int last = wrap_dim(end_dim, shape.size());
    if (first > last) fail<ValueError>("start_dim {} comes after end_dim {}.", start_dim, end_dim);
    shape[first] = product(shape, first, last + 1);
    for (Int d = last; d > first; --d) shape.erase(d);
    return reshape(x, shape);
  });
}

const Operation squeeze_op(squeeze_dims, "squeeze(input, dim=None)",
                           "Drops those of dim, or of all dimensions, whose size is 1.",
                           squeezed_shape, tags::View);
Tensor squeeze_dims(const Tensor& x, const std::optional<Dims>& dims) {
  return squeeze_op.call(x, dims, [&] {
    if (x.is_masked() && !holds_rows(x))
      return rearranged(x, [&](const Tensor& part) { return squeeze_dims(part, dims); });
    const Dims named = dims ? distinct_dims(*dims, std::max<Int>(x.dim(), 1)) : dims_below(x.dim());
    if (std::ranges::any_of(named, [&](Int d) { return unknown_dims(x).test(d); })) {
      fail<DeviceError>(
          "whether a size is 1 depends on values here, and a tensor on the meta device has none. "
          "Name a dimension whose size is known.");
    }
    Tensor result = reshape(x, x.shape());
    for (Int d = x.dim() - 1; d >= 0; --d) {
      if (x.size(d) != 1 || std::ranges::count(named, d) == 0) continue;
      Shape shape = result.shape();
      shape.erase(d);
      result = result.is_sparse() ? sparse_squeeze(result, d) : reshape(result, shape);
    }
    return result;
  });
}

Tensor squeeze(const Tensor& x, std::optional<std::int64_t> dim) {
  return squeeze_dims(x, dim ? std::optional(Dims(*dim)) : std::nullopt);
}

const Operation unsqueeze_op(unsqueeze, "unsqueeze(input, dim)", "Inserts a dimension of size 1.",
                             shapes::with_new_dim, tags::View, Domain::All);
Tensor unsqueeze(const Tensor& x, std::int64_t dim) {
  return unsqueeze_op.call(x, dim, [&] {
    Shape shape = x.shape();
    shape.insert(wrap_dim(dim, shape.size() + 1), 1);
    return reshape(x, shape);
  });
}

const Operation expand_op(expand, "expand(input, *shape)",
                          "Broadcasts to a shape, in which -1 keeps a size.", expanded_shape,
                          tags::View, in::Method);
Tensor expand(const Tensor& x, const Shape& shape) {
  return expand_op.call(x, shape, [&] {
    if (holds_rows(x) && shape == x.shape()) return reshape(x, shape);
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

const Operation transpose_op(
    transpose, "transpose(input, dim0, dim1)",
    "Swaps two dimensions. CSR becomes CSC and BSR becomes BSC. A view, but for COO.",
    shapes::permuted, tags::View);
Tensor transpose(const Tensor& x, std::int64_t dim0, std::int64_t dim1) {
  return transpose_op.call(x, dim0, dim1, [&] {
    Dims order = dims_below(x.dim());
    const Int rank = std::max<Int>(x.dim(), 1);
    std::swap(order[wrap_dim(dim0, rank)], order[wrap_dim(dim1, rank)]);
    return permute(x, order);
  });
}

const Operation permute_op(
    permute, "permute(input, *dims)",
    "Dimension i is dimension dims[i] of the input. A view of a strided tensor.", shapes::permuted,
    tags::View);
Tensor permute(const Tensor& x, const Dims& dims) {
  return permute_op.call(x, dims, [&] {
    if (x.is_masked() && !holds_rows(x))
      return rearranged(x, [&](const Tensor& part) { return permute(part, dims); });
    Dims order;
    for (const Int dim : dims) order.push_back(wrap_dim(dim, x.dim()));
    for (Int d = 0; d < x.dim(); ++d) {
      if (std::count(order.begin(), order.end(), d) != 1) {
        fail<ValueError>("{} must name each dimension of shape {} once.", dims, x.shape());
      }
    }
    if (holds_rows(x)) return permute_packed(x, order);
    return x.is_sparse() ? sparse_permute(x, order) : wrap(prim::permute(values_of(x), order));
  });
}

const Operation t_op(as_function<&Tensor::t>, "t(input)", "The transpose of a matrix.",
                     shapes::permuted, tags::View);
Tensor Tensor::t() const {
  return t_op.call(*this, [&] {
    if (dim() > 2) fail<ShapeError>("shape {} is not a matrix. Use transpose.", shape());
    return permute(*this, dim() == 2 ? Dims{1, 0} : dims_below(dim()));
  });
}

const Operation cat_op(cat, "cat(tensors, dim=0)", "The tensors joined along dim.", joined_shape,
                       in::Top);
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim) {
  return cat_op.call(tensors, dim, [&] {
    require_some(tensors);
    if (Tensor result = cat_without_empty_vectors(tensors, dim); result.defined()) return result;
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
    if (std::ranges::any_of(tensors, &Tensor::is_masked)) return masked_cat(tensors, along);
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

const Operation stack_op(stack, "stack(tensors, dim=0)",
                         "The tensors joined along a new dimension.", shapes::with_new_dim,
                         in::Top);
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim) {
  return stack_op.call(tensors, dim, [&] {
    require_some(tensors);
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
