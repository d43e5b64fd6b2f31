#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/scattering.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sorting.h>
#include <sievegrad/pattern/detail/coordinates.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/segments.h>
#include <sievegrad/sparse/detail/shaping.h>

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
    order = joined(indexed, other_dims(indexed, shape.size()));
    rest = part_of(permuted(shape, order), indexed.size(), shape.size());
    sizes = permuted(shape, indexed);
    // NumPy's rule: the picked dimensions stay in place only if the indexed ones are adjacent.
    place = indexed.back() - indexed[0] + 1 == indexed.size() ? indexed[0] : 0;
  }

  /// The row that each picked position reads.
  IndexMap rows() const {
    Coordinates at{{}, checked_numel(picked), arrays[0].device()};
    for (const Array& array : arrays) {
      at.along.push_back(compute::reshape(array.broadcast(picked), at.count));
    }
    return {compute::contiguous(ravel(at, sizes)), checked_numel(sizes),
            IndexMap::Sources::MayRepeat};
  }

  /// If the arrays are crossed, the indexed dimensions in the order in which the result runs
  /// through them. Crossed arrays each vary along adjacent dimensions of their own.
  std::optional<Dims> crossing() const {
    if (arrays.size() < 2 || picked.size() < 2) return std::nullopt;
    Dims varying;
    for (Int d = 0; d < picked.size(); ++d) {
      if (picked[d] == 1) continue;
      Dims owners;
      for (Int k = 0; k < indexed.size(); ++k) {
        if (padded(arrays[k].shape(), picked.size())[d] != 1) owners.push_back(indexed[k]);
      }
      if (owners.size() > 1) return std::nullopt;
      if (!varying.empty() && varying.back() == owners[0]) continue;
      if (std::ranges::count(varying, owners[0]) > 0) return std::nullopt;
      varying.push_back(owners[0]);
    }
    // An array of one element can stand anywhere, so it keeps its place.
    Dims crossed = indexed;
    for (Int next = 0; Int & dim : crossed) {
      if (std::ranges::count(varying, dim) > 0) dim = varying[next++];
    }
    return crossed;
  }

  void add(const Tensor& index, Int dim, const Shape& spanned) {
    if (index.dtype() == boolean) {
      if (index.shape() != spanned) {
        fail<IndexError>("a mask of shape {} does not match the sizes {}.", index.shape(), spanned);
      }
      const Tensor at = nonzero(index);
      if (!compute::length_if_known(values_of(at))) is_count_known = false;
      for (Int d = 0; d < spanned.size(); ++d) append(dim + d, values_of(select(at, 1, d)));
    } else if (index.dtype() == int64 || index.dtype() == int32) {
      require_strided_layout(index);
      present = both(present, mask_of(index));
      append(dim, positions_from_either_end(zero_filled(index), spanned[0]));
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
        !is_count_known && dim >= 0) {
      given = prim::narrow(given, dim, 0, 0);
    }
    return prim::reshape(prim::permute(prim::expand(given, result()), picked_first()),
                         joined(checked_numel(picked), rest));
  }

  Dims indexed;
  Shape sizes;  ///< Of the indexed dimensions.
  std::vector<Array> arrays;
  Shape picked;
  Dims order;
  Shape rest;
  Int place = 0;
  bool is_count_known = true;  ///< On the meta device, a mask picks an unknown count.
  Array present;               ///< Where every array is. Undefined if none is masked.
};

Tensor written(const Tensor& x, const Picking& picking, const Array& rows, bool accumulate) {
  const IndexMap map = picking.rows();
  const Array moved = prim::permute(strided_values(x), picking.order);
  const Array target = prim::reshape(moved, joined(map.source_count(), picking.rest));
  const Array result =
      accumulate ? target + prim::segment_sum(rows, map) : with_last_writes(target, map, rows);
  return wrap(
      prim::permute(prim::reshape(result, moved.shape()), inverse_permutation(picking.order)));
}

/// The same in place, at the cost of the rows that are written.
void write_rows(const Array& x, const Picking& picking, const Array& rows, bool accumulate) {
  const IndexMap map = picking.rows();
  const UsedSources& used = used_sources(map);
  const Array moved = prim::permute(x, picking.order);
  const Part part(moved.shape(), joined(map.source_count(), picking.rest), used.sources, 0);
  const Array unread = compute::zeros({}, x.dtype(), x.device()).broadcast(part.values_shape());
  prim::assign(moved, part,
               accumulate ? prim::pick(moved, part) + prim::segment_sum(rows, used.map)
                          : with_last_writes(unread, used.map, rows));
}

/// The `rows` of a tensor whose indexed dimensions come first, and count as one.
Tensor merged_rows_of(const Tensor& x, const Picking& picking, const IndexMap& rows) {
  if (x.is_sparse()) {
    return index_select(flatten(x, 0, picking.indexed.size() - 1), 0, wrap(rows.sources()));
  }
  if (x.is_masked()) {
    // The mask stays broadcast along the dimensions that are not indexed.
    const Int indexed = picking.indexed.size();
    const Array flags = without_repeats(mask_of(x));
    const Shape rest = part_of(flags.shape(), indexed, x.dim());
    const Array mask =
        prim::gather_reshaped(flags.broadcast(joined(part_of(x.shape(), 0, indexed), rest)),
                              joined(rows.source_count(), rest), rows);
    const Array values = values_of(merged_rows_of(unmasked(x), picking, rows));
    return wrap(values, {}, mask.broadcast(values.shape()));
  }
  return wrap(prim::gather_reshaped(values_of(x), joined(rows.source_count(), picking.rest), rows));
}

/// The entries of a sparse tensor where crossed arrays meet, one dimension after another.
Tensor cross_section(const Tensor& x, const Picking& picking, const Dims& crossed) {
  Dims turns = dims_below(picking.indexed.size());
  std::stable_partition(turns.begin(), turns.end(), [&](Int k) {
    return picking.indexed[k] == outermost_dim(pattern_of(x).form());
  });
  // Repeats come last, so that no step holds more entries than `x` or the result.
  Tensor section = x;
  std::vector<std::pair<Int, Array>> repeats;
  for (const Int k : turns) {
    Array positions = compute::reshape(picking.arrays[k], picking.arrays[k].numel());
    if (!ascends(positions)) {
      const Array once = distinct(positions);
      if (once.size(0) < positions.size(0)) {
        repeats.emplace_back(picking.indexed[k], compute::lower_bound(once, positions));
        positions = once;
      }
    }
    section = index_select(section, picking.indexed[k], wrap(positions));
  }
  for (const auto& [dim, positions] : repeats)
    section = index_select(section, dim, wrap(positions));
  const Dims others = part_of(picking.order, crossed.size(), picking.order.size());
  const Dims order = joined(joined(part_of(others, 0, picking.place), crossed),
                            part_of(others, picking.place, others.size()));
  return reshape(permute(section, order), picking.result());
}

Tensor picked_entries(const Tensor& x, const Picking& picking) {
  if (const std::optional<Dims> crossed = x.is_sparse() ? picking.crossing() : std::nullopt) {
    return cross_section(x, picking, *crossed);
  }
  const IndexMap rows = picking.rows();
  if (picking.rest.empty()) return take(x, rows, picking.picked);
  if (picking.indexed.size() == 1) {
    return reshape(index_select(x, picking.place, wrap(rows.sources())), picking.result());
  }
  return permute(reshape(merged_rows_of(permute(x, picking.order), picking, rows),
                         joined(picking.picked, picking.rest)),
                 inverse_permutation(picking.picked_first()));
}

/// For a write, which has no use for an absent index.
Picking picking_to_write(const Tensor& x, const std::vector<Tensor>& indices) {
  for (const Tensor& index : indices) {
    if (index.defined()) require_unmasked(index);
  }
  return {strided_values(x).shape(), indices};
}

Prediction picked_shape(ShapeQuery& query) {
  query.follows_values =
      std::any_of(query.operands.begin() + 1, query.operands.end(),
                  [](const program::Type* index) { return index->dtype == boolean; });
  const bool is_one_list =
      query.step.find("indices")->values.size() == 1 && query.operands.size() == 2;
  if (!is_one_list) return {};
  if (query.follows_values) return Prediction(1) + known(query.shape(), query.operand(1).rank());
  return known(query.shape(1)) + known(query.shape(), 1);
}

}  // namespace

const Operation index_arrays_op(index, "index/arrays(input, indices?)",
                                "input[indices], for arrays of positions or of bools.",
                                picked_shape, in::Nowhere);
Tensor index(const Tensor& x, const std::vector<Tensor>& indices) {
  return index_arrays_op.call(x, indices, [&] {
    const Picking picking(x.shape(), indices);
    if (!picking.present.defined()) return picked_entries(x, picking);
    require_strided_layout(x);
    const Shape ones = padded({}, picking.rest.size() - picking.place);
    const Array present = without_repeats(picking.present.broadcast(picking.picked));
    return attach_mask(picked_entries(x, picking),
                       wrap(compute::reshape(present, joined(present.shape(), ones))));
  });
}

const Operation index_put_op(index_put, "index_put(input, indices?, values, accumulate=False)",
                             "A copy with out[indices] = values, or with accumulate +=.",
                             shapes::of_input);
Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate) {
  return index_put_op.call(x, indices, values, accumulate, [&] {
    const Picking picking = picking_to_write(x, indices);
    return written(x, picking, picking.as_rows(x, values), accumulate);
  });
}

const Operation index_put_in_place_arrays_op(
    index_put_, "index_put_/arrays(input, indices?, values, accumulate=False)",
    "index_put, in place.", shapes::on_pattern, tags::Writes, in::Method);
Tensor index_put_(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                  bool accumulate) {
  return index_put_in_place_arrays_op.call(x, indices, values, accumulate, [&] {
    const Picking picking = picking_to_write(x, indices);
    write_rows(values_of(x), picking, picking.as_rows(x, values), accumulate);
    return x;
  });
}

const Operation gather_op(gather, "gather(input, dim, index)",
                          "out[i, j] = input[index[i, j], j] for dim 0, and likewise.",
                          [](ShapeQuery& query) { return known(query.shape(1)); });
Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index) {
  return gather_op.call(x, dim, index, [&] {
    const Int along = wrap_dim(dim, x.dim());
    Shape whole = x.shape();
    if (index.dim() == x.dim()) whole[along] = index.size(along);
    const std::optional rows = index.shape() == whole ? Rows::of(x, along) : std::nullopt;
    if (rows && rows->are_present_in(index)) {
      return rows->packed(
          values_of(gather(wrap(rows->gathered(x)), along + 1, wrap(rows->gathered(index)))));
    }
    Tensor picked = take(x, positions_along(x.shape(), along, zero_filled(index)), index.shape());
    return index.is_masked() ? attach_mask(picked, flags_of(index)) : picked;
  });
}

}  // namespace sievegrad
