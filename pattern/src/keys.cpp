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

Pattern assemble(const Array& offsets, Array indices, Form form) {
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
  return {std::move(structure), form.by_column()};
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
  binary_into(BinaryOp::Mul, out, constant_like(out, structure.columns), out);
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
  if (!form.is_compressed()) return assemble({}, keys, form);
  const Shape grid = stored_grid(form);
  // Kept below the largest int64, so that such a height is refused as too much memory.
  const Int height = std::min(product(grid, 0, grid.size() - 1), INT64_MAX - 1);
  const Array firsts = binary(BinaryOp::Mul, iota(height + 1, keys.device()), grid.back());
  return assemble(lower_bound(keys, firsts), binary(BinaryOp::Remainder, keys, grid.back()), form);
}

Pattern pattern_from_rows(const Array& offsets, const Array& indices, const Form& form) {
  return assemble(offsets, indices, form);
}

Pattern transfer(const Pattern& pattern, Device device) {
  if (!pattern.is_sparse() || pattern.device() == device) return pattern;
  const Structure& structure = pattern.structure();
  const Array indices = compute::transfer(structure.indices, device);
  if (pattern.form().is_semi_structured()) return pattern_on_positions(indices, pattern.form());
  const Array& offsets = structure.offsets;
  return assemble(offsets.defined() ? compute::transfer(offsets, device) : offsets, indices,
                  pattern.form());
}

}  // namespace sievegrad::detail
