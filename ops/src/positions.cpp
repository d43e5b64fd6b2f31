#include "positions.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/placement.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad::detail {

using enum IndexMap::Sources;

Array checked_positions(const Tensor& index, Int size, std::string_view what) {
  return checked_indices(strided_values(index), size, what);
}

Array positions_from_either_end(const Tensor& index, Int size) {
  const Array& given = strided_values(index);
  if (given.dtype() != int64 && given.dtype() != int32) return checked_positions(index, size);
  const Array at = compute::cast(given, int64);
  const Array from_end = both(compute::compare(CompareOp::Less, at, 0),
                              compute::compare(CompareOp::LessEqual, -size, at));
  return checked_indices(prim::where(from_end, at + size, at), size, "index");
}

Dims distinct_dims(const Dims& dims, Int rank) {
  Dims wrapped;
  for (const Int given : dims) {
    const Int dim = wrap_dim(given, rank);
    if (std::ranges::count(wrapped, dim) > 0)
      fail<ValueError>("{} names dimension {} twice.", dims, dim);
    wrapped.push_back(dim);
  }
  return wrapped;
}

Dims other_dims(const Dims& dims, Int rank) {
  Dims others;
  for (Int d = 0; d < rank; ++d) {
    if (std::ranges::count(dims, d) == 0) others.push_back(d);
  }
  return others;
}

Shape with_rest_inferred(const Shape& wanted, const Shape& shape) {
  const Int count = product(shape, 0, shape.size());
  Shape sizes = wanted;
  Int* rest = std::find(sizes.begin(), sizes.end(), -1);
  if (rest != sizes.end()) *rest = 1;
  const bool is_valid = std::all_of(sizes.begin(), sizes.end(), [](Int size) { return size >= 0; });
  const Int known = is_valid ? checked_numel(sizes) : 0;
  if (!is_valid || (rest == sizes.end() ? known != count : known == 0 || count % known != 0)) {
    fail<ShapeError>("the {} elements of shape {} do not make the shape {}.", count, shape, wanted);
  }
  if (rest != sizes.end()) *rest = count / known;
  return sizes;
}

IndexMap positions_along(const Shape& shape, Int dim, const Tensor& index) {
  bool fits = index.dim() == shape.size();
  for (Int d = 0; fits && d < shape.size(); ++d) fits = d == dim || index.size(d) <= shape[d];
  if (!fits) {
    fail<ShapeError>("an index of shape {} must fit within the shape {}, but for dimension {}.",
                     index.shape(), shape, dim);
  }
  const Shape strides = contiguous_strides(shape);
  Array flat = checked_positions(index, shape[dim]) * strides[dim];
  for (Int d = 0; d < shape.size(); ++d) {
    if (d == dim) continue;
    flat = flat + compute::reshape(compute::iota(index.size(d), index.device()) * strides[d],
                                   joined(index.size(d), padded({}, shape.size() - d - 1)));
  }
  return {compute::contiguous(compute::reshape(flat, flat.numel())), checked_numel(shape),
          MayRepeat};
}

Tensor take(const Tensor& x, const IndexMap& positions, const Shape& shape) {
  if (x.is_masked()) {
    return rearranged(x, [&](const Tensor& part) { return take(part, positions, shape); });
  }
  IndexMap map = positions;
  if (x.is_sparse()) {
    const Pattern& pattern = pattern_of(x);
    const Located wanted = locate(unravel(positions.sources(), x.shape()), pattern.form());
    // These are the pattern's keys, which it keeps, so a lookup does not cost all its entries.
    const IndexMap& stored = cells_in_grid(pattern.by_column() ? pattern.transposed() : pattern);
    map = {wanted.slots_among(stored.sources()), value_count(x), MayRepeat};
  }
  return wrap(prim::reshape(prim::gather_reshaped(values_of(x), value_count(x), map), shape));
}

Array with_last_writes(const Array& target, const IndexMap& map, const Array& rows) {
  const Int count = rows.size(0);
  if (count == 0) return target + prim::segment_sum(rows, map);
  // A stable sort leaves each position's last write at the end of its run.
  const compute::Sorted sorted = compute::sort(map.sources());
  const Array ends = appended(compute::nonzero(run_starts(sorted.keys)), count);
  const Array lasts = ends.sliced(0, 1, ends.size(0) - 1) - 1;
  const Array written = compute::gather(sorted.keys, lasts);
  const Array is_written = compute::scatter(
      compute::full(written.shape(), true, boolean, rows.device()), written, target.size(0));
  const Array winners = prim::gather(rows, {compute::gather(sorted.order, lasts), count, Distinct});
  return prim::where(
      compute::reshape(is_written, joined(target.size(0), padded({}, target.rank() - 1))),
      prim::segment_sum(winners, {written, target.size(0), Distinct}), target);
}

}  // namespace sievegrad::detail
