#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sorting.h>
#include <sievegrad/pattern/detail/coordinates.h>
#include <sievegrad/pattern/detail/searching.h>

#include "positions.h"
#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

/// Index arrays as one list of rows, of the tensor with the indexed dimensions first and merged.
struct Picking {
  Picking(const Shape& shape, const std::vector<Tensor>& indices) {
    Int dim = 0;
    for (const Tensor& index : indices) {
      const Int spanned = index.defined() && index.dtype() == boolean ? index.dim() : 1;
      if (dim + spanned > shape.size()) fail<IndexError>("too many indices for shape {}.", shape);
      if (index.defined()) add(index, dim, part_of(shape, dim, dim + spanned));
      dim += spanned;
    }
    if (arrays.empty()) fail<IndexError>("needs an index array with at least one dimension.");
    order = indexed;
    for (Int d = 0; d < shape.size(); ++d) {
      if (std::ranges::count(indexed, d) == 0) order.push_back(d);
    }
    rest = part_of(permuted(shape, order), indexed.size(), shape.size());
    Coordinates at{{}, checked_numel(picked), arrays[0].device()};
    for (const Array& array : arrays) {
      at.along.push_back(compute::reshape(array.broadcast(picked), at.count));
    }
    const Shape sizes = permuted(shape, indexed);
    rows = {compute::contiguous(ravel(at, sizes)), checked_numel(sizes),
            IndexMap::Sources::MayRepeat};
    // NumPy's rule: the picked dimensions stay in place only if the indexed ones are adjacent.
    place = indexed.back() - indexed[0] + 1 == indexed.size() ? indexed[0] : 0;
  }

  void add(const Tensor& index, Int dim, const Shape& sizes) {
    if (index.dtype() == boolean) {
      if (index.shape() != sizes) {
        fail<IndexError>("a mask of shape {} does not match the sizes {}.", index.shape(), sizes);
      }
      // A write's result has a shape whatever the mask picks, so on the meta device it picks none.
      const Tensor at = index.device().is_meta()
                            ? wrap(compute::empty({0, sizes.size()}, int64, index.device()))
                            : nonzero(index);
      has_mask = true;
      for (Int d = 0; d < sizes.size(); ++d) append(dim + d, values_of(select(at, 1, d)));
    } else if (index.dtype() == int64 || index.dtype() == int32) {
      strided_values(index);
      const Tensor given = index.to(int64);
      const Tensor from_end = logical_and(given < 0, given >= -sizes[0]);
      append(dim, checked_positions(where(from_end, given + sizes[0], given), sizes[0]));
    } else {
      fail<IndexError>("an index array is {}, not int64, int32 or bool.", index.dtype());
    }
  }

  void append(Int dim, const Array& positions) {
    indexed.push_back(dim);
    arrays.push_back(positions);
    try {
      picked = broadcast_shapes(picked, positions.shape());
    } catch (const ShapeError&) {  // NumPy's users expect an IndexError.
      fail<IndexError>("index arrays of shapes {} and {} do not broadcast.", picked,
                       positions.shape());
    }
  }

  Shape result() const {
    return joined(joined(part_of(rest, 0, place), picked), part_of(rest, place, rest.size()));
  }

  /// The result's dimensions, with the picked ones first.
  Dims picked_first() const {
    Dims dims = dims_below(picked.size() + rest.size());
    std::rotate(dims.begin(), dims.begin() + place, dims.begin() + place + picked.size());
    return dims;
  }

  /// `values`, broadcast to the result, with one row for each that is picked.
  Array as_rows(const Tensor& x, const Operand& values) const {
    check_fits(values.number(), x.dtype());
    Array given = operand_values(values, {}, x.dtype(), x.device());
    while (given.rank() > result().size() && given.size(0) == 1) {
      given = prim::reshape(given, part_of(given.shape(), 1, given.rank()));
    }
    if (const Int dim = place + picked.size() - 1 - result().size() + given.rank();
        has_mask && x.device().is_meta() && dim >= 0) {
      given = prim::narrow(given, dim, 0, 0);
    }
    return prim::reshape(prim::permute(prim::expand(given, result()), picked_first()),
                         joined(checked_numel(picked), rest));
  }

  Dims indexed;
  std::vector<Array> arrays;
  Shape picked;
  Dims order;
  Shape rest;
  Int place = 0;
  bool has_mask = false;
  IndexMap rows;
};

Dims inverse(const Dims& order) {
  Dims back = order;
  for (Int d = 0; d < order.size(); ++d) back[order[d]] = d;
  return back;
}

std::vector<Input> inputs_of(const Tensor& x, const std::vector<Tensor>& indices,
                             const Operand& values) {
  std::vector<Input> inputs{x, values};
  for (const Tensor& index : indices) {
    if (index.defined()) inputs.emplace_back(index);
  }
  return inputs;
}

Tensor written(const Tensor& x, const Picking& picking, const Array& rows, bool accumulate) {
  const Array moved = prim::permute(strided_values(x), picking.order);
  const Array target = prim::reshape(moved, joined(picking.rows.source_count(), picking.rest));
  const Array result = accumulate ? target + prim::segment_sum(rows, picking.rows)
                                  : with_last_writes(target, picking.rows, rows);
  return wrap(prim::permute(prim::reshape(result, moved.shape()), inverse(picking.order)));
}

/// At the cost of the rows written, where nothing is recorded and `x` need not be rearranged.
bool write_directly(const Array& x, const Picking& picking, const Array& rows, bool accumulate) {
  if (check_write(x, requires_grad(rows)) || !x.permuted(picking.order).is_contiguous())
    return false;
  const Array target = compute::reshape(x.permuted(picking.order),
                                        joined(picking.rows.source_count(), picking.rest));
  const Array touched = distinct(picking.rows.sources());
  const IndexMap map(compute::lower_bound(touched, picking.rows.sources()), touched.size(0),
                     IndexMap::Sources::MayRepeat);
  const Array old = compute::gather(target, touched);
  compute::scatter_into(
      accumulate ? old + prim::segment_sum(rows, map) : with_last_writes(old, map, rows), touched,
      target);
  ++x.storage().version;
  return true;
}

}  // namespace

Tensor index(const Tensor& x, const std::vector<Tensor>& indices) {
  SIEVEGRAD_TRACE("index", index, x, indices);
  const Operand none = 0;
  return enter("index", inputs_of(x, indices, none), [&] {
    const Picking picking(x.shape(), indices);
    if (picking.has_mask) check_shape_is_knowable(x.device());
    if (picking.rest.empty()) return take(x, picking.rows, picking.picked);
    const Tensor rows = wrap(picking.rows.sources());
    if (picking.indexed.size() == 1) {
      return reshape(index_select(x, picking.place, rows), picking.result());
    }
    const Tensor merged = flatten(permute(x, picking.order), 0, picking.indexed.size() - 1);
    return permute(reshape(index_select(merged, 0, rows), joined(picking.picked, picking.rest)),
                   inverse(picking.picked_first()));
  });
}

Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate) {
  SIEVEGRAD_TRACE("index_put", index_put, x, indices, values, accumulate);
  return enter("index_put", inputs_of(x, indices, values), [&] {
    const Picking picking(strided_values(x).shape(), indices);
    return written(x, picking, picking.as_rows(x, values), accumulate);
  });
}

Tensor index_put_(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                  bool accumulate) {
  SIEVEGRAD_TRACE("index_put_", index_put_, x, indices, values, accumulate);
  return enter("index_put_", inputs_of(x, indices, values), [&] {
    const Picking picking(strided_values(x).shape(), indices);
    const Array rows = picking.as_rows(x, values);
    if (write_directly(values_of(x), picking, rows, accumulate)) return x;
    return x.copy_(written(x, picking, rows, accumulate));
  });
}

Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index) {
  SIEVEGRAD_TRACE("gather", gather, x, dim, index);
  return enter("gather", {x, index}, [&] {
    return take(x, positions_along(x.shape(), wrap_dim(dim, x.dim()), index), index.shape());
  });
}

}  // namespace sievegrad
