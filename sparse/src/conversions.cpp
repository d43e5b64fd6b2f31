#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad::detail {
namespace {

/// A strided tensor of a form's shape is [block rows, block height, block columns, block width,
/// dense], and has its cells in row-major order once the middle two sizes are swapped.
Shape tiling(const Form& form) {
  const Shape grid = form.grid();
  const Int last = std::max<Int>(grid.size() - 1, 0);
  return {product(grid, 0, last), form.blocksize[0], product(grid, last, grid.size()),
          form.blocksize[1], product(form.shape, grid.size(), form.shape.size())};
}

/// [every cell of the grid, cell...]
Array as_cells(const Array& x, const Form& form) {
  const Array tiles = form.has_blocks() ? prim::swap_dims(prim::reshape(x, tiling(form)), 1, 2) : x;
  return prim::reshape(tiles, joined(checked_numel(form.grid()), form.cell()));
}

Array densify(const Pattern& pattern, const Array& values) {
  const Form& form = pattern.form();
  Array all = prim::segment_sum(values, cells_in_grid(pattern));
  if (form.has_blocks()) {
    all = prim::swap_dims(prim::reshape(all, permuted(tiling(form), {0, 2, 1, 3, 4})), 1, 2);
  }
  return prim::reshape(all, form.shape);
}

Array sample(const Pattern& pattern, Array x) {
  // An expanded constant is read where it lies, and not made whole first.
  for (Int d = 0; d < x.rank() && !is_differentiated(x); ++d) {
    if (x.size(d) > 1 && x.strides()[d] == 0) x = x.sliced(d, 0, 1);
  }
  if (x.shape() == pattern.shape() && !pattern.form().has_blocks()) {
    const IndexMap& cells = cells_in_grid(pattern);
    return prim::gather_reshaped(x, joined(cells.source_count(), pattern.form().cell()), cells);
  }
  return prim::gather_reshaped(x, x.numel(), elements_in(x.shape(), pattern));
}

Pattern nonzero_pattern(const Array& x, const Form& form) {
  const Array all = as_cells(compute::compare(CompareOp::NotEqual, x, 0), form);
  if (all.numel() == 0) return pattern_from_keys(compute::empty(0, int64, x.device()), form);
  Array is_stored = compute::reshape(all, {all.size(0), form.cell_size()});
  if (form.cell_size() > 1) is_stored = compute::reduce(ReduceOp::Max, is_stored, 1);
  is_stored = compute::reshape(is_stored, form.grid());
  return pattern_from_keys(compute::nonzero(form.by_column() ? is_stored.transposed() : is_stored),
                           form);
}

}  // namespace

Array values_on(const Pattern& pattern, const Tensor& x) {
  const Pattern& own = pattern_of(x);
  const Array& values = values_of(x);
  if (own == pattern) return values;
  if (differ_by_groups_alone(own, pattern)) return prim::clone(values);
  if (!pattern.is_sparse()) return densify(own, values);
  const Array found = !own.is_sparse() ? sample(pattern, values)
                      : same_cells(own.form(), pattern.form())
                          ? prim::gather(values, cells_in(own, pattern))
                          : prim::gather(flat_values(x), entries_in(own, pattern));
  return prim::reshape(found, pattern.values_shape());
}

Tensor converted(const Tensor& x, const Form& form) {
  if (!x.is_sparse()) {
    const Pattern pattern = nonzero_pattern(values_of(x), form);
    return wrap(values_on(pattern, x), pattern);
  }
  if (!same_cells(form_of(x), form)) return assemble(entries_of(x), form);
  const Placement placement =
      place_cells(keys_in(form, pattern_of(x)), form, IndexMap::Sources::Distinct);
  return placed(placement.destinations.defined() ? values_of(x) : prim::clone(values_of(x)),
                placement);
}

}  // namespace sievegrad::detail
