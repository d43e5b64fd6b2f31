// A sparse tensor's values and index arrays.

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad {

using namespace detail;

namespace {

/// The dimensions that `values()` has before those of a cell.
std::optional<Shape> leading_shape(const Pattern& pattern) {
  const Shape batch = part_of(pattern.shape(), 0, pattern.form().batch_dim());
  if (pattern.form().is_semi_structured())
    return Shape{pattern.structure().rows, pattern.structure().columns / 2};
  if (batch.empty()) return pattern.stored();
  const std::optional<Int>& cells_per_item = pattern.plan(0, [&] {
    const Array offsets = index_arrays(pattern)[0].values;
    const Int each = pattern.stored() / std::max<Int>(checked_numel(batch), 1);
    const Array ends = offsets.sliced(batch.size(), offsets.shape().back() - 1, 1);
    const bool equal = each * checked_numel(batch) == pattern.stored() &&
                       first_true(compute::compare(CompareOp::NotEqual, ends, each)) < 0;
    return equal ? std::optional(each) : std::nullopt;
  });
  return cells_per_item ? std::optional(joined(batch, *cells_per_item)) : std::nullopt;
}

Shape required_leading_shape(const Pattern& pattern) {
  const std::optional<Shape> shape = leading_shape(pattern);
  if (shape) return *shape;
  fail<ShapeError>(
      "the items of this batch store different counts. Ask one item, x[i], or use flat_values().");
}

/// The stored values, and their mask, as a strided tensor.
Tensor stored_as(const Tensor& x, const Shape& shape) {
  return wrap(prim::reshape(raw_values(x), shape), {},
              x.is_masked() ? compute::reshape(mask_of(x), shape) : Array());
}

Tensor index_array(const Operation<Tensor, const Tensor&>& accessor, const Tensor& x) {
  const std::string_view name = accessor.name;
  Tensor indices = accessor.call(x, [&] {
    const Pattern& pattern = sparse_pattern(x);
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

/// The batch, and the count of each item's cells, which only a run can tell in a batch.
Prediction listed_shape(const program::Type& x) {
  const Int batch = x.form.batch_dim();
  return batch == 0 ? Prediction{x.stored} : known(x.shape, 0, x.rank() - batch) + Prediction(1);
}

Prediction values_shape(ShapeQuery& query) {
  const program::Type& x = query.operand(0);
  query.follows_values = !x.stored.is_constant();
  return x.has_count() ? listed_shape(x) + known(x.cell()) : Prediction();
}

Prediction indices_shape(ShapeQuery& query) {
  const program::Type& x = query.operand(0);
  query.follows_values = !x.stored.is_constant();
  if (!x.has_count()) return {};
  return x.form.is_compressed() ? listed_shape(x) : Prediction{x.form.grid_rank(), x.stored};
}

Prediction flat_shape(ShapeQuery& query) {
  query.follows_values = true;
  return {query.operand(0).nnz()};
}

}  // namespace

constexpr const char* stored_values_doc =
    R"doc(The stored values in canonical order: a differentiable view.

Note:
    - The shape is [count, dense...] for COO, and [batch..., count, dense...] for CSR and
      CSC. For BSR and BSC it is [batch..., count, height, width, dense...].
    - For 2:4 the shape is [rows, columns / 2], and `t()` leaves the values as they are.
    - If the items of a batch store different counts, this and the index accessors raise
      ShapeError. Use `x[i]` or `flat_values()`.)doc";
const Operation values_op(as_function<&Tensor::values>, "values(input)", stored_values_doc,
                          values_shape, tags::View, in::Method);
Tensor Tensor::values() const {
  return values_op.call(*this, [&] {
    const Pattern& pattern = sparse_pattern(*this);
    return stored_as(*this, joined(required_leading_shape(pattern), pattern.form().cell()));
  });
}

constexpr const char* flat_values_doc = R"doc(Returns the stored values as a vector, in any layout.

Unlike `values()`, it also takes a strided tensor, and a batch whose items store different
counts.

Returns:
    A differentiable vector of `nnz` elements, which is masked if the tensor is.

Example:
    >>> batch = sg.tensor([[[1, 0], [0, 2]], [[0, 3], [0, 0]]]).to_sparse_csr()
    >>> batch.flat_values().tolist()
    [1, 2, 3])doc";
const Operation flat_values_op(as_function<&Tensor::flat_values>, "flat_values(input)",
                               flat_values_doc, flat_shape, in::Method);
Tensor Tensor::flat_values() const {
  Tensor flat = flat_values_op.call(*this, [&] { return stored_as(*this, value_count(*this)); });
  mark_as_copy(raw_values(flat), raw_values(*this));
  return flat;
}

constexpr const char* with_values_doc = R"doc(Returns a tensor with this pattern and other values.

The pattern is shared, so nothing is sorted or checked again. Use it to apply a function
to the stored entries alone.

Args:
    values: A strided tensor with the shape of `values()` or of `flat_values()`.

Returns:
    A tensor with this layout and the dtype of `values`, differentiable in `values`. An
    entry is absent if it is absent in either.

Raises:
    ShapeError: `values` has another shape.

Example:
    >>> a = sg.tensor([[1, 0], [0, 2]]).to_sparse_csr()
    >>> a.with_values(a.values() + 10).to_dense().tolist()
    [[11, 0], [0, 12]])doc";
const Operation with_values_op(as_function<&Tensor::with_values>, "with_values(input, values)",
                               with_values_doc, shapes::on_pattern, in::Method);
Tensor Tensor::with_values(const Tensor& values) const {
  return with_values_op.call(*this, values, [&] {
    const Pattern& pattern = pattern_of(*this);
    const Shape& shape = raw_values(*this).shape();
    if (values.shape() != shape && values.shape() != Shape(value_count(*this))) {
      const std::optional<Shape> leading = is_sparse() ? leading_shape(pattern) : std::nullopt;
      if (!leading || values.shape() != joined(*leading, pattern.form().cell())) {
        fail<ShapeError>("the tensor stores {} values, but the new ones have shape {}.",
                         is_nnz_known() ? std::to_string(nnz()) : "an unknown count of",
                         values.shape());
      }
    }
    require_strided(unmasked(values));
    const Tensor given = stored_as(values, shape);
    return wrap(raw_values(given), pattern, both(mask_of(*this), mask_of(given)));
  });
}

constexpr const char* stored_indices_doc =
    R"doc(A copy of the [sparse_dim, count] coordinates of COO, or of the packed positions of 2:4.

Note:
    For 2:4 it is a uint8 tensor of [rows, ceil(columns / 8)]. Two bits give each value's
    column within its group, from the low bits of a byte up, and a row's unused bits are
    zero. After `t()`, the indices are transposed.)doc";
const Operation indices_op(as_function<&Tensor::indices>, "indices(input)", stored_indices_doc,
                           indices_shape, in::Method);
Tensor Tensor::indices() const { return index_array(indices_op, *this); }

const Operation crow_indices_op(as_function<&Tensor::crow_indices>, "crow_indices(input)",
                                "A copy of where each row of CSR or BSR starts.", shapes::offsets,
                                in::Method);
Tensor Tensor::crow_indices() const { return index_array(crow_indices_op, *this); }

const Operation col_indices_op(as_function<&Tensor::col_indices>, "col_indices(input)",
                               "A copy of each column index of CSR or BSR.", indices_shape,
                               in::Method);
Tensor Tensor::col_indices() const { return index_array(col_indices_op, *this); }

const Operation ccol_indices_op(as_function<&Tensor::ccol_indices>, "ccol_indices(input)",
                                "A copy of where each column of CSC or BSC starts.",
                                shapes::offsets, in::Method);
Tensor Tensor::ccol_indices() const { return index_array(ccol_indices_op, *this); }

const Operation row_indices_op(as_function<&Tensor::row_indices>, "row_indices(input)",
                               "A copy of each row index of CSC or BSC.", indices_shape,
                               in::Method);
Tensor Tensor::row_indices() const { return index_array(row_indices_op, *this); }

}  // namespace sievegrad
