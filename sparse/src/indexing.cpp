#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/derivation.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/shaping.h>

namespace sievegrad::detail {
namespace {

using namespace compute;
using enum BinaryOp;
using enum IndexMap::Sources;

Form resized(Form form, Int dim, Int size) {
  form.shape[dim] = size;
  check_form(form);
  return form;
}

/// Whether each position along `dim` is one run of whole cells, which can then be picked without
/// looking at the others.
bool is_outermost(const Form& form, Int dim) {
  return dim == outermost_dim(form) && dim < form.grid_rank() && form.block_along(dim) == 1;
}

/// Whether `count` positions along `dim` lie in so few rows of blocks that those are picked first.
bool is_in_few_blocks(const Tensor& x, Int dim, Int count) {
  const Form& form = pattern_of(x).form();
  const Int block = form.block_along(dim);
  return dim == outermost_dim(form) && block > 1 && count < form.shape[dim] / block / 2;
}

/// `positions` count cells, so rows of blocks where there are any.
Tensor pick_runs(const Tensor& x, Int dim, const Array& positions, bool are_adjacent) {
  const Pattern pattern = without_groups(pattern_of(x));
  const Structure& structure = pattern.structure();
  const Form form =
      resized(pattern.form(), dim, positions.size(0) * pattern.form().block_along(dim));
  const Shape grid = (form.by_column() ? form.transposed() : form).grid();
  Ranges picked;
  Pattern result;
  if (form.is_compressed()) {
    const Shape table{positions.size(0), product(grid, 1, grid.size() - 1)};
    const Array firsts = reshape(binary(Mul, positions, table[1]), {table[0], 1});
    const Array rows =
        reshape(binary(Add, firsts.broadcast(table), iota(table[1], x.device()).broadcast(table)),
                checked_numel(table));
    picked = ranges(cast(gather(structure.offsets, rows), int64),
                    cast(gather(structure.offsets, binary(Add, rows, 1)), int64));
    result = pattern_from_rows(picked.offsets, gather(structure.indices, picked.members), form);
  } else {
    const Int span = product(grid, 1, grid.size());
    const Array firsts = binary(Mul, positions, span);
    picked = ranges(lower_bound(structure.indices, firsts),
                    lower_bound(structure.indices, binary(Add, firsts, span)));
    const Array rest = binary(Remainder, gather(structure.indices, picked.members), span);
    result = pattern_from_keys(binary(Add, binary(Mul, picked.owners, span), rest), form);
  }
  if (are_adjacent) {  // A slice's gradient costs the slice, and a gather's all the values.
    const Int count = picked.members.size(0);
    const Int first = count == 0 ? 0 : item(picked.members.sliced(0, 0, 1)).to<Int>();
    return wrap(prim::clone(prim::narrow(values_of(x), 0, first, count)), result);
  }
  return wrap(prim::gather(values_of(x), {picked.members, pattern.stored(), MayRepeat}), result);
}

/// A slice that looks at every entry.
Tensor filtered(const Tensor& x, const Window& window) {
  const Form& form = pattern_of(x).form();
  const Int dim = window.dim;
  const Int step = window.length > 1 ? window.step : 1;
  Entries entries = entries_of(x);
  const Array distance = binary(Sub, entries.at.along[dim], window.start);
  const Array position = entries.at.along[dim] = binary(FloorDivide, distance, step);
  const Array inside = binary(Minimum, compare(CompareOp::LessEqual, 0, position),
                              compare(CompareOp::Less, position, window.length));
  const Array on_step = compare(CompareOp::Equal, binary(Mul, position, step), distance);
  const Int block = form.block_along(dim);
  const bool keeps_blocks =
      block == 1 || (step == 1 && window.start % block == 0 && window.length % block == 0);
  return assemble(entries.where(binary(Minimum, inside, on_step)),
                  resized(keeps_blocks ? form : form.without_blocks(), dim, window.length));
}

/// `index_select` that looks at every entry.
Tensor matched(const Tensor& x, Int dim, const Array& positions) {
  const Form& form = pattern_of(x).form();
  const Form result =
      resized(form.block_along(dim) == 1 ? form : form.without_blocks(), dim, positions.size(0));
  const Entries all = entries_of(x);
  const Pairs pairs = join(all.at.along[dim], positions);
  Entries picked = all.picked(pairs.left, MayRepeat);
  picked.at.along[dim] = pairs.right;
  return assemble(picked, result);
}

Array positions_in(const Window& window, Device device) {
  const Int step = window.length > 1 ? window.step : 1;
  return binary(Add, binary(Mul, iota(window.length, device), step), window.start);
}

Tensor slice_of(const Tensor& x, const Window& window) {
  const Form& form = pattern_of(x).form();
  const Int dim = window.dim;
  const Int step = window.length > 1 ? window.step : 1;
  // COO may have far more positions than entries.
  if (is_outermost(form, dim) && (form.is_compressed() || window.length <= value_count(x))) {
    return pick_runs(x, dim, positions_in(window, x.device()), step == 1);
  }
  const Int span = (window.length - 1) * step + 1;
  if (window.length == 0 || !is_in_few_blocks(x, dim, span)) return filtered(x, window);
  const Int block = form.block_along(dim);
  const Int first = window.start / block;
  const Int count = (window.start + span - 1) / block - first + 1;
  return filtered(pick_runs(x, dim, binary(Add, iota(count, x.device()), first), true),
                  {dim, count * block, window.start % block, window.length, step});
}

Tensor selection_of(const Tensor& x, Int dim, const Array& positions) {
  const Form& form = pattern_of(x).form();
  if (is_outermost(form, dim)) return pick_runs(x, dim, positions, positions.size(0) == 1);
  if (!is_in_few_blocks(x, dim, positions.size(0))) return matched(x, dim, positions);
  const Int block = form.block_along(dim);
  const Array owners = binary(FloorDivide, positions, block);
  const Array rows = distinct(owners);
  return matched(pick_runs(x, dim, rows, false), dim,
                 binary(Add, binary(Mul, lower_bound(rows, owners), block),
                        binary(Remainder, positions, block)));
}

}  // namespace

Tensor sparse_slice(const Tensor& x, const Window& window) {
  if (!is_followed(x)) return slice_of(x, window);
  return derived(x, {.dim = window.dim, .positions = positions_in(window, x.device())},
                 [&](const Tensor& whole) { return slice_of(whole, window); });
}

Tensor sparse_index_select(const Tensor& x, Int dim, const Array& positions) {
  if (!is_followed(x)) return selection_of(x, dim, positions);
  return derived(x, {.dim = dim, .positions = positions},
                 [&](const Tensor& whole) { return selection_of(whole, dim, positions); });
}

}  // namespace sievegrad::detail
