// A sparse tensor's values and index arrays.

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/meter.h>
#include <sievegrad/ops/detail/trace.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>

#include "index_arrays.h"

namespace sievegrad {

using namespace detail;

namespace {

/// [batch..., rows + 1], counting from 0 in each item.
Array item_offsets(const Pattern& pattern) {
  const Form& form = pattern.form();
  const Array& stacked = pattern.structure().offsets;
  if (form.batch_dim() == 0) return stacked;
  const Shape batch = part_of(form.shape, 0, form.batch_dim());
  const Int rows = form.grid()[batch.size() + (form.by_column() ? 1 : 0)];
  const Shape table{checked_numel(batch), rows + 1};
  const Array offsets = compute::binary(BinaryOp::Sub, stacked.restrided(table, {rows, 1}),
                                        stacked.restrided(table, {rows, 0}));
  return compute::reshape(offsets, joined(batch, rows + 1));
}

struct ItemCount {
  std::optional<Int> cells;  ///< Unset if the items differ.
};

/// The dimensions that `values()` has before those of a cell.
std::optional<Shape> leading_shape(const Pattern& pattern) {
  const Shape batch = part_of(pattern.shape(), 0, pattern.form().batch_dim());
  if (pattern.form().is_semi_structured())
    return Shape{pattern.structure().rows, pattern.structure().columns / 2};
  if (batch.empty()) return pattern.stored();
  const ItemCount& count = pattern.plan<ItemCount>(0, [&] {
    const Array offsets = item_offsets(pattern);
    const Int each = pattern.stored() / std::max<Int>(checked_numel(batch), 1);
    const Array ends = offsets.sliced(batch.size(), offsets.shape().back() - 1, 1);
    const bool equal = each * checked_numel(batch) == pattern.stored() &&
                       first_true(compute::compare(CompareOp::NotEqual, ends, each)) < 0;
    return ItemCount{equal ? std::optional(each) : std::nullopt};
  });
  return count.cells ? std::optional(joined(batch, *count.cells)) : std::nullopt;
}

Shape required_leading_shape(const Pattern& pattern) {
  const std::optional<Shape> shape = leading_shape(pattern);
  if (shape) return *shape;
  fail<ShapeError>(
      "the items of this batch store different counts. Ask one item, x[i], or use flat_values().");
}

/// The stored values, and their mask, as a strided tensor.
Tensor stored_as(const Tensor& x, const Shape& shape) {
  Meter::note_count_shown(x);
  return wrap(prim::reshape(raw_values(x), shape), {},
              x.is_masked() ? compute::reshape(mask_of(x), shape) : Array());
}

Tensor index_array(std::string_view name, const Tensor& x) {
  SIEVEGRAD_TRACE(
      name, [=](const auto&... given) { return index_array(name, given...); }, x);
  Tensor indices = enter(name, {x}, [&] {
    const Pattern& pattern = sparse_pattern(x);
    Meter::note_count_shown(x);
    for (const auto& [held_name, held] : index_arrays(pattern)) {
      if (held_name != name) continue;
      const Shape leading = required_leading_shape(pattern);
      const Array copy = shown_copy(held, pattern);
      return wrap(name == indices_name(pattern.form()) ? compute::reshape(copy, leading) : copy);
    }
    fail<LayoutError>("a {} tensor has none. Convert it with to_sparse().", x.layout());
  });
  mark_as_copy(raw_values(indices), pattern_of(x).structure().indices);
  return indices;
}

}  // namespace

std::vector<IndexArray> detail::index_arrays(const Pattern& pattern) {
  const Form& form = pattern.form();
  if (!form.is_compressed()) return {{"indices", stacked(cells(pattern))}};
  if (form.is_semi_structured()) {
    const Array& positions = pattern.structure().indices;
    return {{"indices", form.by_column() ? positions.transposed() : positions}};
  }
  return {{offsets_name(form), item_offsets(pattern)},
          {indices_name(form), pattern.structure().indices}};
}

Array detail::shown_copy(const Array& indices, const Pattern& pattern) {
  if (pattern.form().is_semi_structured()) return compute::clone(indices);
  Array copy = compute::empty(indices.shape(), pattern.form().index_dtype, indices.device());
  compute::copy_into(indices, copy);
  return copy;
}

Tensor Tensor::values() const {
  SIEVEGRAD_TRACE("values", &Tensor::values, *this);
  return enter_view("values", *this, [&] {
    const Pattern& pattern = sparse_pattern(*this);
    return stored_as(*this, joined(required_leading_shape(pattern), pattern.form().cell()));
  });
}

Tensor Tensor::flat_values() const {
  SIEVEGRAD_TRACE("flat_values", &Tensor::flat_values, *this);
  Tensor flat = enter("flat_values", {*this}, [&] { return stored_as(*this, value_count(*this)); });
  mark_as_copy(raw_values(flat), raw_values(*this));
  return flat;
}

Tensor Tensor::with_values(const Tensor& values) const {
  SIEVEGRAD_TRACE("with_values", &Tensor::with_values, *this, values);
  return enter("with_values", {*this, values}, [&] {
    const Pattern& pattern = pattern_of(*this);
    const Shape& shape = raw_values(*this).shape();
    if (values.shape() != shape && values.shape() != Shape(value_count(*this))) {
      const std::optional<Shape> leading = is_sparse() ? leading_shape(pattern) : std::nullopt;
      if (!leading || values.shape() != joined(*leading, pattern.form().cell())) {
        fail<ShapeError>("the tensor stores {} values, but the new ones have shape {}.",
                         value_count(*this), values.shape());
      }
    }
    strided_values(unmasked(values));
    const Tensor given = stored_as(values, shape);
    return wrap(raw_values(given), pattern, both(mask_of(*this), mask_of(given)));
  });
}

Tensor Tensor::indices() const { return index_array("indices", *this); }
Tensor Tensor::crow_indices() const { return index_array("crow_indices", *this); }
Tensor Tensor::col_indices() const { return index_array("col_indices", *this); }
Tensor Tensor::ccol_indices() const { return index_array("ccol_indices", *this); }
Tensor Tensor::row_indices() const { return index_array("row_indices", *this); }

}  // namespace sievegrad
