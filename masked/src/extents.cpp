#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/extents.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad::detail {

Extents extents_along(const Tensor& x, Int dim) {
  const Int size = x.size(dim);
  const Array steps = compute::reshape(Rows::along(mask_of(x), {0, dim}).mask(), {x.size(0), size});
  const Array at = compute::iota(size, x.device());
  const Array end = compute::reduce(ReduceOp::Max, selected(steps, at + 1), 1);
  const Array first = prim::binary(
      BinaryOp::Minimum, compute::reduce(ReduceOp::Min, selected(steps, at, size), 1), end);
  return {first, end - first};
}

Tensor picked_by_item(const Tensor& x, Int dim, const Array& sources, Scalar value) {
  using enum CompareOp;
  const Array& mask = mask_of(x);
  const Rows given = Rows::along(mask, {0, dim});
  const Rows::Sorted sorted = given.sorted({0, dim});
  const Array items = compute::reshape(compute::iota(x.size(0), x.device()), {x.size(0), 1});
  const Array wanted =
      selected(compute::compare(LessEqual, 0, sources), items * x.size(dim) + sources, -1);
  Shape grid = padded({}, x.dim());
  grid[0] = x.size(0);
  grid[dim] = sources.size(1);
  const Array found =
      compute::reshape(find_keys(sorted.positions, compute::reshape(wanted, wanted.numel())), grid);
  const Array is_border = compute::reshape(compute::compare(Equal, sources, border_source), grid);

  const Rows rows(
      prim::binary(BinaryOp::Maximum, is_border, compute::compare(LessEqual, 0, found)));
  const Array borders = rows.gathered(is_border);
  const IndexMap map(compute::reshape(rows.gathered(found), rows.count()), given.count(),
                     IndexMap::Sources::MayRepeat);
  const auto moved = [&](const Array& own) {
    return prim::gather(prim::gather(own, sorted.order), map);
  };
  const Array values = prim::where(borders, value, moved(given.read(x)));
  if (given.is_mask(mask)) return rows.packed(values);
  // The mask also varies within a step, so it moves too.
  const Array flags =
      prim::where(borders, rows.gathered(any_along(mask, dim)),
                  moved(given.gathered(without_repeats(mask).broadcast(mask.shape()))));
  const Shape shape = rows.padded_shape(values.shape());
  return wrap(rows.scattered(values, shape), {}, rows.scattered(flags, shape));
}

}  // namespace sievegrad::detail
