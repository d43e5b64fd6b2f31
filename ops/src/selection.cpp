#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/dimensions.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/selection.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include "positions.h"
#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

bool is_plain_strided(const Tensor& x) { return !x.is_sparse() && !x.is_masked(); }

/// The elements of `x` at the checked, row-major `positions`, in their shape. -1 reads a zero.
Tensor elements_at(const Tensor& x, const Array& positions) {
  const Array list = compute::contiguous(compute::reshape(positions, positions.numel()));
  return detail::take(x, {list, x.numel(), IndexMap::Sources::MayRepeat}, positions.shape());
}

/// An absent index looks up an absent element.
Tensor absent_with(const Tensor& picked, const Tensor& index) {
  return index.is_masked() ? attach_mask(picked, flags_of(index)) : picked;
}

/// For each stored flag that is true, how many come before it in row-major order. Else -1.
Array ranks_of_true(const Tensor& mask) {
  const Array flags = compute::reshape(filled(mask, false), value_count(mask));
  if (!mask.is_sparse()) return selected(flags, compute::cumsum(flags) - 1, -1);
  const Array order = compute::sort(ravel(coordinates(pattern_of(mask)), mask.shape())).order;
  const Array seen = compute::cumsum(compute::gather(flags, order));
  return selected(flags, compute::scatter(seen, order, order.size(0)) - 1, -1);
}

/// The checked vector of the slices along `dim` that `index` lists.
Array listed_slices(const Tensor& x, Int dim, const Tensor& index) {
  if (index.dim() > 1) {
    fail<ShapeError>("the index has shape {}, but must be a vector. Flatten it.", index.shape());
  }
  return compute::reshape(positions_from_either_end(index, x.size(dim)), index.numel());
}

/// The indices by which `index_put` writes those slices.
std::vector<Tensor> slice_indices(const Tensor& x, Int dim, const Tensor& index) {
  std::vector<Tensor> indices(wrap_dim(dim, x.dim()));
  indices.push_back(wrap(listed_slices(x, dim, index)));
  return indices;
}

Tensor fill_value_for(const Tensor& x, const Operand& value) {
  check_fits(value.number(), x.dtype());
  if (!value.is_number() && strided_values(value.tensor()).rank() > 0) {
    fail<ShapeError>("the value has shape {}, but must be one number. Use index_copy.",
                     value.tensor().shape());
  }
  return wrap(operand_values(value, {}, x.dtype(), x.device()));
}

void check_slices_to_copy(const Tensor& x, Int dim, const Tensor& index, const Tensor& source) {
  check_same_dtype(x, source);
  Shape expected = x.shape();
  expected[wrap_dim(dim, x.dim())] = index.numel();
  if (atleast_1d(source).shape() != expected) {
    fail<ShapeError>("the source has shape {}, but needs the shape {}.", source.shape(), expected);
  }
}

Prediction taken_along_shape(ShapeQuery& query) {
  if (query.step.find("dim") == nullptr) return {program::product_of(query.shape(1))};
  Prediction shape = shapes::broadcast(query);
  shape[query.dim()] = query.shape(1)[query.dim()];
  return shape;
}

}  // namespace

const Operation take_op(sievegrad::take, "take(input, index)",
                        "The elements at row-major positions, in the shape of index.",
                        [](ShapeQuery& query) { return known(query.shape(1)); });
Tensor take(const Tensor& x, const Tensor& index) {
  return take_op.call(x, index, [&] {
    return absent_with(elements_at(x, positions_from_either_end(zero_filled(index), x.numel())),
                       index);
  });
}

const Operation take_along_dim_op(take_along_dim, "take_along_dim(input, indices, dim=None)",
                                  "gather, with broadcasting along the other dimensions.",
                                  taken_along_shape);
Tensor take_along_dim(const Tensor& x, const Tensor& indices, std::optional<std::int64_t> dim) {
  return take_along_dim_op.call(x, indices, dim, [&] {
    if (!dim) return take(x, flatten(indices));
    if (indices.dim() != x.dim()) {
      fail<ShapeError>("shapes {} and {} must have equally many dimensions.", x.shape(),
                       indices.shape());
    }
    const Int along = wrap_dim(*dim, x.dim());
    Shape lines = x.shape();
    lines[along] = 1;
    // The first element of each line, to which its indices are added.
    Array starts = compute::reshape(compute::iota(checked_numel(lines), x.device()), lines);
    const Int stride = std::max<Int>(product(lines, along, x.dim()), 1);
    starts = starts + compute::binary(BinaryOp::FloorDivide, starts, stride) *
                          (stride * (x.size(along) - 1));
    const Array steps = positions_from_either_end(zero_filled(indices), x.size(along));
    return absent_with(elements_at(x, starts + steps * stride), indices);
  });
}

const Operation masked_select_op(masked_select, "masked_select(input, mask)",
                                 "A vector of the elements at which mask is true.",
                                 shapes::from_values);
Tensor masked_select(const Tensor& x, const Tensor& mask) {
  return masked_select_op.call(x, mask, [&] {
    check_bool(mask, "the mask");
    const std::vector<Tensor> pair = broadcast_tensors({atleast_1d(x), mask});
    return index(pair[0], {pair[1]});
  });
}

const Operation masked_scatter_op(
    masked_scatter, "masked_scatter(input, mask, source)",
    "A copy with the first elements of source where mask is true.",
    [](ShapeQuery& query) {
      query.operands.pop_back();
      return shapes::broadcast(query);
    },
    in::Top, in::Method, in::InPlaceMethod);
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  return masked_scatter_op.call(x, mask, source, [&] {
    check_bool(mask, "the mask");
    check_same_dtype(x, source);
    const Tensor flags = expand(x.is_sparse() ? mask : mask.to_dense(),
                                detail::broadcast_shapes(x.shape(), mask.shape()));
    const Array ranks = ranks_of_true(flags);
    if (first_true(compute::compare(CompareOp::LessEqual, source.numel(), ranks)) >= 0) {
      fail<ShapeError>("the mask is true at more than the {} elements of the source.",
                       source.numel());
    }
    // In a sparse source, -1 would be taken for a position.
    const Tensor picked = elements_at(
        source, source.is_sparse() ? compute::binary(BinaryOp::Maximum, ranks, 0) : ranks);
    const Tensor shaped = reshape(picked, raw_values(flags).shape());
    return where(flags, wrap(raw_values(shaped), pattern_of(flags), mask_of(shaped)), x);
  });
}

const Operation index_fill_op(index_fill, "index_fill(input, dim, index, value)",
                              "A copy with value in the slices along dim that index lists.",
                              shapes::on_pattern);
Tensor index_fill(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& value) {
  return index_fill_op.call(x, dim, index, value, [&] {
    const Int along = wrap_dim(dim, x.dim());
    const Array listed = compute::sort(listed_slices(x, along, index)).keys;
    const Tensor fill = fill_value_for(x, value);
    if (x.is_sparse() && !x.is_masked() && (!value.is_number() || value.number().to_double() != 0))
      refuse_to_fill(x);
    const Array at = x.is_sparse() ? coordinates(pattern_of(x)).along[along]
                                   : compute::iota(x.size(along), x.device());
    const Array is_listed = compute::compare(CompareOp::Less, compute::lower_bound(listed, at),
                                             compute::lower_bound(listed, at + 1));
    const Shape shape = x.is_sparse() ? raw_values(x).shape()
                                      : joined(x.size(along), padded({}, x.dim() - along - 1));
    return wrap_like(
        prim::where(compute::reshape(is_listed, shape), values_of(fill), raw_values(x)), x);
  });
}

const Operation index_copy_op(index_copy, "index_copy(input, dim, index, source)",
                              "A copy with out[index[i]] = source[i] along dim.", shapes::of_input);
Tensor index_copy(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source) {
  return index_copy_op.call(x, dim, index, source, [&] {
    check_slices_to_copy(x, dim, index, source);
    const Tensor slices = atleast_1d(x.is_sparse() ? source : source.to_dense());
    if (is_plain_strided(x) && !source.is_masked())
      return index_put(x, slice_indices(x, dim, index), slices);
    const Int size = x.size(dim);
    const IndexMap targets(listed_slices(x, dim, index), size, IndexMap::Sources::MayRepeat);
    const Array origins = with_last_writes(compute::iota(size, x.device()), targets,
                                           compute::iota(index.numel(), x.device()) + size);
    return index_select(cat({x, slices}, dim), dim, wrap(origins));
  });
}

const Operation index_fill_in_place_op(index_fill_, "index_fill_(input, dim, index, value)",
                                       "index_fill, in place.", shapes::on_pattern, tags::Writes,
                                       in::Method);
Tensor index_fill_(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& value) {
  return index_fill_in_place_op.call(x, dim, index, value, [&] {
    if (!is_plain_strided(x)) return x.copy_(index_fill(x, dim, index, value));
    return index_put_(x, slice_indices(x, dim, index), fill_value_for(x, value));
  });
}

const Operation index_copy_in_place_op(index_copy_, "index_copy_(input, dim, index, source)",
                                       "index_copy, in place.", shapes::on_pattern, tags::Writes,
                                       in::Method);
Tensor index_copy_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source) {
  return index_copy_in_place_op.call(x, dim, index, source, [&] {
    if (!is_plain_strided(x) || source.is_masked())
      return x.copy_(index_copy(x, dim, index, source));
    check_slices_to_copy(x, dim, index, source);
    return index_put_(x, slice_indices(x, dim, index), source.to_dense());
  });
}

}  // namespace sievegrad
