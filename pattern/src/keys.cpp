#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

/// The grid, with the dimensions in the order in which keys count them.
Shape stored_grid(const Form& form) { return (form.by_column() ? form.transposed() : form).grid(); }

/// From the tensor's order of dimensions to that of the keys, or back.
Coordinates reoriented(Coordinates at, const Form& form) {
  if (form.by_column()) std::swap(at.along[form.batch_dim()], at.along[form.batch_dim() + 1]);
  return at;
}

std::shared_ptr<Structure> new_structure(const Array& offsets, Array indices, Form form) {
  form = form.without_groups();
  const Int largest =
      std::max(form.shape.empty() ? 0 : std::ranges::max(form.shape), indices.size(0));
  if (largest >= INT32_MAX) form.index_dtype = int64;
  auto structure = std::make_shared<Structure>();
  structure->forms[form.by_column() ? 1 : 0] = form;
  if (form.is_compressed()) {
    structure->forms[form.by_column() ? 0 : 1] = form.transposed();
    structure->rows = offsets.size(0) - 1;
    structure->columns = stored_grid(form).back();
    const DType held = std::max(largest, structure->rows) < INT32_MAX ? int32 : int64;
    structure->offsets = contiguous(cast(offsets, held));
    indices = cast(indices, held);
  }
  structure->indices = contiguous(indices);
  structure->is_count_known = length_if_known(indices).has_value();
  return structure;
}

/// The count of stacked rows, kept below the largest int64 so that it is refused as too much
/// memory.
Int stacked_height(const Form& form) {
  const Shape grid = stored_grid(form);
  return std::min(product(grid, 0, grid.size() - 1), INT64_MAX - 1);
}

/// Kept with the pattern, so that tensors which share one still do on the meta device.
Pattern on_meta(const Pattern& pattern) {
  if (pattern.by_column()) return on_meta(pattern.transposed()).transposed();
  return pattern.plan(0, [&] { return meta_pattern(pattern.form(), pattern.stored()); });
}

/// `axis` laid along dimension `dim` of `shape`, and repeated along the others.
Array spread(const Array& axis, Int dim, const Shape& shape) {
  Shape sizes = padded({}, shape.size());
  sizes[dim] = shape[dim];
  return reshape(axis, sizes).broadcast(shape);
}

}  // namespace

Array keys(const Pattern& pattern) {
  const Structure& structure = pattern.structure();
  if (!pattern.form().is_compressed()) return structure.indices;
  if (pattern.form().is_semi_structured()) return semi_structured_keys(pattern);
  Array out = segment_of_each(structure.offsets, pattern.stored());
  binary_into(BinaryOp::Mul, out, structure.columns, out);
  binary_into(BinaryOp::Add, out, cast(structure.indices, int64), out);
  return out;
}

Array keys_of(const Coordinates& cells, const Form& form) {
  return ravel(reoriented(cells, form), stored_grid(form));
}

Coordinates cells_of(const Array& keys, const Form& form) {
  return reoriented(unravel(keys, stored_grid(form)), form);
}

Coordinates cells(const Pattern& pattern) {
  const Form& form = pattern.form();
  const Structure& structure = pattern.structure();
  if (!structure.offsets.defined()) return cells_of(keys(pattern), form);
  Coordinates at = unravel(segment_of_each(structure.offsets, pattern.stored()),
                           part_of(stored_grid(form), 0, form.batch_dim() + 1));
  at.along.push_back(cast(structure.indices, int64));
  return reoriented(std::move(at), form);
}

Coordinates coordinates(const Pattern& pattern) {
  const Form& form = pattern.form();
  Coordinates at = cells(pattern);
  if (form.cell().empty()) return at;
  const Shape shape = pattern.values_shape();
  at.count = pattern.entries();
  Int next = 1;  // The next dimension of the values that lies within a cell.
  const auto within_cell = [&] {
    const Int dim = next++;
    return spread(iota(shape[dim], at.device), dim, shape);
  };
  for (Int d = 0; d < form.grid_rank(); ++d) {
    const Array first = spread(binary(BinaryOp::Mul, at.along[d], form.block_along(d)), 0, shape);
    const bool is_blocked = form.has_blocks() && d >= form.batch_dim();
    at.along[d] =
        reshape(is_blocked ? binary(BinaryOp::Add, first, within_cell()) : first, at.count);
  }
  while (at.rank() < form.shape.size()) at.along.push_back(reshape(within_cell(), at.count));
  return at;
}

Pattern pattern_from_keys(const Array& keys, const Form& form) {
  if (!form.is_compressed()) return pattern_from_rows({}, keys, form);
  const Int width = stored_grid(form).back();
  const Array firsts = binary(BinaryOp::Mul, iota(stacked_height(form) + 1, keys.device()), width);
  return pattern_from_rows(lower_bound(keys, firsts), binary(BinaryOp::Remainder, keys, width),
                           form);
}

Pattern pattern_from_rows(const Array& offsets, const Array& indices, const Form& form) {
  return {new_structure(offsets, indices, form), form.by_column()};
}

Pattern meta_pattern(const Form& form, std::optional<Int> cells) {
  const Device device(DeviceType::Meta);
  if (form.is_semi_structured()) {
    const Shape grid = stored_grid(form);
    return pattern_on_positions(empty(packed_shape(grid[0], grid[1]), uint8, device), form);
  }
  const auto structure =
      new_structure(form.is_compressed() ? empty(stacked_height(form) + 1, int64, device) : Array(),
                    empty(cells.value_or(0), int64, device), form);
  structure->is_count_known = cells.has_value();
  return {structure, form.by_column()};
}

Pattern transfer(const Pattern& pattern, Device device) {
  if (!pattern.is_sparse() || pattern.device() == device) return pattern;
  if (device.is_meta()) return on_meta(pattern);
  const Structure& structure = pattern.structure();
  const Array indices = compute::transfer(structure.indices, device);
  if (pattern.form().is_semi_structured()) return pattern_on_positions(indices, pattern.form());
  const Array& offsets = structure.offsets;
  return pattern_from_rows(offsets.defined() ? compute::transfer(offsets, device) : offsets,
                           indices, pattern.form());
}

}  // namespace sievegrad::detail
