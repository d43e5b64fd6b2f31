#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/dimensions.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/entries.h>

#include "positions.h"

namespace sievegrad {

using namespace detail;

namespace {

/// Where the windows of `unfold` lie in an array of shape `whole`.
struct WindowPlacement {
  Int count() const { return (whole[dim] - size) / step + 1; }

  /// The shape and the strides that show the windows, given the array's strides.
  Part shown_by(const Shape& strides) const {
    Part part(whole);
    part.shape = joined(whole, size);
    part.shape[dim] = count();
    part.strides = joined(strides, strides[dim]);
    if (count() > 1) part.strides[dim] *= step;
    return part;
  }

  Part part() const { return shown_by(contiguous_strides(whole)); }

  Shape whole;
  Int dim;
  Int size;
  Int step;
};

struct ShowWindows {
  WindowPlacement windows;

  static std::string_view name() { return "unfold"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const {
    const Part part = windows.shown_by(x.strides());
    checked_numel(part.shape);
    return x.restrided(part.shape, part.strides);
  }
  Array vjp(const Array& dy) const;
  Reads reads() const { return {{{0, {route::Pick{windows.part()}}}}}; }
};

/// Adds each window to its place.
struct AddWindows {
  WindowPlacement windows;

  static std::string_view name() { return "fold"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const {
    const Array sums = compute::zeros(windows.whole, accumulation_dtype(x.dtype()), x.device());
    const Array places = ShowWindows{windows}.run(sums);
    // One window does not overlap itself, and neither do `step` neighbouring elements of them all.
    const bool goes_by_window = windows.count() <= windows.size / windows.step;
    const Int along = goes_by_window ? windows.dim : x.rank() - 1;
    const Int width = goes_by_window ? 1 : windows.step;
    for (Int first = 0; has_values(x) && first < x.size(along); first += width) {
      const Int length = std::min(width, x.size(along) - first);
      const Array target = places.sliced(along, first, length);
      compute::binary_into(BinaryOp::Add, target, x.sliced(along, first, length), target);
    }
    return compute::cast(sums, x.dtype());
  }
  Array vjp(const Array& dy) const { return apply(ShowWindows{windows}, prim::clone(dy)); }
  Reads reads(std::span<const Array> inputs) const {
    const IndexMap places(windows.part().flattened(inputs[0].device()).positions,
                          checked_numel(windows.whole), IndexMap::Sources::MayRepeat);
    return {{{0,
              {route::Reshape{inputs[0].numel()}, route::SegmentSum{places},
               route::Reshape{windows.whole}}}}};
  }
};

Array ShowWindows::vjp(const Array& dy) const { return apply(AddWindows{windows}, dy); }

/// Copies each entry into the windows that hold it.
Tensor sparse_windows(const Tensor& x, const WindowPlacement& windows) {
  const Entries entries = entries_of(x);
  const auto started_by = [&](const Array& position) {
    const Array count = compute::binary(BinaryOp::FloorDivide, position, windows.step) + 1;
    return compute::binary(BinaryOp::Minimum, compute::binary(BinaryOp::Maximum, count, 0),
                           windows.count());
  };
  const Array& at = entries.at.along[windows.dim];
  const Ranges holders = ranges(started_by(at - windows.size), started_by(at));
  Entries copies = entries.picked(holders.owners, IndexMap::Sources::MayRepeat);
  copies.at.along.push_back(copies.at.along[windows.dim] - holders.members * windows.step);
  copies.at.along[windows.dim] = holders.members;
  Shape shape = joined(x.shape(), windows.size);
  shape[windows.dim] = windows.count();
  return assemble(copies, {sparse_coo, shape, 0, {1, 1}, form_of(x).index_dtype});
}

Dims order_after_moving(Int rank, const Dims& source, const Dims& destination) {
  if (source.size() != destination.size()) {
    fail<ValueError>("takes a destination for each of the dimensions {}, not {}.", source,
                     destination);
  }
  const Dims from = distinct_dims(source, rank);
  const Dims to = distinct_dims(destination, rank);
  return permuted(joined(from, other_dims(from, rank)),
                  inverse_permutation(joined(to, other_dims(to, rank))));
}

Prediction moved_shape(ShapeQuery& query) {
  const auto dims_named = [&](std::string_view name) {
    Dims dims;
    for (const Size& dim : query.step.sizes(name)) dims.push_back(dim.example());
    return dims;
  };
  Prediction shape;
  if (query.rank() == 0) return shape;
  for (const Int d :
       order_after_moving(query.rank(), dims_named("source"), dims_named("destination"))) {
    shape.emplace_back(query.shape()[d]);
  }
  return shape;
}

Prediction unflattened_shape(ShapeQuery& query) {
  Sizes sizes = query.step.sizes("sizes");
  if (const auto rest = std::ranges::find(sizes, Size(-1)); rest != sizes.end()) {
    *rest = 1;
    *rest = query.shape()[query.dim()] / program::product_of(sizes);
  }
  return known(query.shape(), 0, query.rank() - query.dim()) + known(sizes) +
         known(query.shape(), query.dim() + 1);
}

Prediction unfolded_shape(ShapeQuery& query) {
  if (query.rank() == 0) return {};
  const Int dim = query.dim("dimension");
  const Size size = query.step.sizes("size")[0];
  Prediction shape = known(query.shape()) + Prediction{size};
  shape[dim] = Size::combined('-', query.shape()[dim], size) / query.step.sizes("step")[0] + 1;
  return shape;
}

Prediction grid_shape(ShapeQuery& query) {
  Prediction shape;
  for (const program::Type* vector : query.operands)
    shape.emplace_back(program::product_of(vector->shape));
  if (shape.size() > 1 && std::get<std::string>(query.step.arguments[1].given) == "xy")
    std::swap(shape[0], shape[1]);
  return shape;
}

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<GridIndexing>() {
  return {"ij", "xy"};
}

const Operation unflatten_op(unflatten, "unflatten(input, dim, sizes)",
                             "Splits dim into sizes, in which -1 stands for the rest.",
                             unflattened_shape, tags::View);
Tensor unflatten(const Tensor& x, std::int64_t dim, const Shape& sizes) {
  return unflatten_op.call(x, dim, sizes, [&] {
    const Int along = wrap_dim(dim, x.dim());
    if (sizes.empty()) fail<ValueError>("needs at least one size.");
    const Shape inner = with_rest_inferred(sizes, x.size(along));
    return reshape(x, joined(joined(part_of(x.shape(), 0, along), inner),
                             part_of(x.shape(), along + 1, x.dim())));
  });
}

const Operation movedim_op(movedim, "movedim(input, source, destination)",
                           "Moves dimensions to other places. The rest keep their order.",
                           moved_shape, tags::View);
Tensor movedim(const Tensor& x, const Dims& source, const Dims& destination) {
  return movedim_op.call(x, source, destination, [&] {
    const Dims order = order_after_moving(std::max<Int>(x.dim(), 1), source, destination);
    return permute(x, x.dim() == 0 ? Dims() : order);
  });
}

const Operation unfold_op(
    unfold, "unfold(input, dimension, size, step)",
    "Windows along a dimension, with their elements last. A view, or COO for a sparse tensor.",
    unfolded_shape, tags::View, in::Method);
Tensor unfold(const Tensor& x, std::int64_t dim, std::int64_t size, std::int64_t step) {
  return unfold_op.call(x, dim, size, step, [&] {
    if (x.dim() == 0) return select(unfold(reshape(x, 1), dim, size, step), 0, 0);
    if (x.is_masked())
      return rearranged(x, [&](const Tensor& part) { return unfold(part, dim, size, step); });
    if (size < 0 || (size > x.size(dim) && x.is_size_known(dim)) || step < 1) {
      fail<ValueError>("cannot take windows of {} in steps of {} from a dimension of {}.", size,
                       step, x.size(dim));
    }
    const Int length = x.size(dim);
    const WindowPlacement windows{x.shape(), wrap_dim(dim, x.dim()), std::min(size, length),
                                  std::min(step, length + 1)};
    if (x.is_sparse()) return sparse_windows(x, windows);
    const Array shown = apply(ShowWindows{windows}, values_of(x));
    mark_as_view(shown, values_of(x));
    // A placeholder may be shorter than one window.
    return wrap(size <= length ? shown
                               : prim::expand(prim::sum(shown, x.dim()),
                                              joined(part_of(shown.shape(), 0, x.dim()), size)));
  });
}

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  const ErrorScope scope("broadcast_shapes");
  Shape common;
  for (const Shape& shape : shapes) {
    checked_numel(shape);
    common = detail::broadcast_shapes(common, shape);
  }
  return common;
}

const Operation broadcast_tensors_op(broadcast_tensors, "broadcast_tensors(tensors)",
                                     "Each tensor, expanded to the common shape.",
                                     shapes::broadcast, in::Private);
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors) {
  return broadcast_tensors_op.call(tensors, [&] {
    Shape shape;
    for (const Tensor& x : tensors) shape = detail::broadcast_shapes(shape, x.shape());
    std::vector<Tensor> expanded = tensors;
    for (Tensor& x : expanded) x = expand(x, shape);
    return expanded;
  });
}

const Operation meshgrid_op(meshgrid, "meshgrid(tensors, indexing='ij')",
                            "Each vector, expanded along the dimensions of the others.", grid_shape,
                            in::Private);
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, GridIndexing indexing) {
  return meshgrid_op.call(vectors, indexing, [&] {
    require_some(vectors);
    const Int rank = std::ssize(vectors);
    std::vector<Tensor> lines;
    for (Int k = 0; k < rank; ++k) {
      const Tensor& x = vectors[k];
      if (x.dim() > 1) fail<ShapeError>("takes vectors, but received the shape {}.", x.shape());
      check_same_dtype(vectors[0], x);
      Shape line = padded({}, rank);
      line[indexing == GridIndexing::Xy && rank > 1 && k < 2 ? 1 - k : k] = x.numel();
      lines.push_back(reshape(x, line));
    }
    return broadcast_tensors(lines);
  });
}

Tensor hstack(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> parts(tensors.size());
  std::ranges::transform(tensors, parts.begin(), atleast_1d);
  return cat(parts, !parts.empty() && parts[0].dim() > 1 ? 1 : 0);
}

Tensor vstack(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> parts(tensors.size());
  std::ranges::transform(tensors, parts.begin(), atleast_2d);
  return cat(parts, 0);
}

}  // namespace sievegrad
