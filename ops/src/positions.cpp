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
