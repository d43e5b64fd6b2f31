#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/placement.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/segments.h>

namespace sievegrad::detail {

using namespace compute;

Array Located::slots_among(const Array& stored) const {
  Array found = find_keys(stored, keys);
  if (!within.defined()) return found;
  // A missing cell is -1, so its slots come out negative.
  const Array firsts = binary(BinaryOp::Mul, found, slots_per_cell);
  return binary(BinaryOp::Maximum, binary(BinaryOp::Add, firsts, within), -1);
}

Located locate(const Coordinates& at, const Form& form) {
  Coordinates cell = at;
  cell.along.resize(form.grid_rank());
  Coordinates inside{{}, at.count, at.device};
  Shape slots;
  for (Int d = 0; d < at.rank(); ++d) {
    if (d >= form.grid_rank()) {
      inside.along.push_back(at.along[d]);
      slots.push_back(form.shape[d]);
    } else if (const Int block = form.block_along(d); block > 1) {
      const Coordinates split = unravel(at.along[d], {form.shape[d] / block, block});
      cell.along[d] = split.along[0];
      inside.along.push_back(split.along[1]);
      slots.push_back(block);
    }
  }
  const Int count = product(slots, 0, slots.size());
  return {keys_of(cell, form), count == 1 ? Array() : ravel(inside, slots), count};
}

Placement place_cells(const Array& keys, const Form& form, IndexMap::Sources kind) {
  if (keys.device().is_meta() &&
      (kind == IndexMap::Sources::MayRepeat || keys.size(0) > checked_numel(form.grid()))) {
    return {meta_pattern(form.without_groups(), {}), {keys, 0, IndexMap::Sources::MayRepeat}};
  }
  if (ascends(keys)) return {pattern_from_keys(keys, form), {}};
  const Int count = keys.size(0);
  const Sorted sorted = sort(keys);
  if (ascends(sorted.keys)) {
    return {pattern_from_keys(sorted.keys, form),
            {scatter(iota(count, keys.device()), sorted.order, count), count,
             IndexMap::Sources::Distinct}};
  }
  const Array is_first = run_starts(sorted.keys);
  const Array firsts = nonzero(is_first);
  const IndexMap map(scatter(binary(BinaryOp::Sub, cumsum(is_first), 1), sorted.order, count),
                     firsts.size(0), IndexMap::Sources::MayRepeat);
  // Summing along the map would otherwise sort again.
  map.plans().get<Segments>(0, [&] { return Segments{appended(firsts, count), sorted.order}; });
  return {pattern_from_keys(gather(sorted.keys, firsts), form), map};
}

Placement place(const Coordinates& at, const Form& form, IndexMap::Sources kind) {
  const Located located = locate(at, form);
  Placement placement = place_cells(located.keys, form,
                                    located.within.defined() ? IndexMap::Sources::MayRepeat : kind);
  if (!located.within.defined()) return placement;
  const IndexMap& to_cell = placement.destinations;
  const Array slots =
      binary(BinaryOp::Mul, to_cell.defined() ? to_cell.sources() : iota(at.count, at.device),
             located.slots_per_cell);
  binary_into(BinaryOp::Add, slots, located.within, slots);
  placement.destinations = {slots, placement.pattern.stored() * located.slots_per_cell, kind};
  return placement;
}

}  // namespace sievegrad::detail
